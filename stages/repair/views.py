"""What each model role may see of a task. Its prompt is made from that and nothing else."""

from ledger.stages.events.effects import Observation
from ledger.stages.repair.answers import FORMS, FREE, AnswerSheet
from ledger.stages.repair.task import VisibleTask
from ledger.strictjson import Json

QUESTIONS = {
    "R1": "the note documents the change",
    "R2": "the class is right",
    "R3": "equality with the legacy output is a fair reading of the requirement",
    "R4": "no assertion is stricter than the requirement",
    "R5": "the contract is complete",
}


def author_view(author: str, task: VisibleTask, legacy: Observation) -> dict[str, Json]:
    """Return a view with no edge input, as only some arms are given it, and no result but `legacy`,
    on the first typical input. A repairer sees the code, and a blind writer does not."""
    typical = task.inputs.typical[0]
    return (_with_code(task) if author == "repairer" else _migration(task)) | {
        "keys": list(typical),
        "typical": typical,
        "output": legacy.stdout.strip(),
        "checks": [assertion.says for assertion in task.assertions],
    }


def attempt_view(
    sheet: AnswerSheet,
    inputs: list[dict[str, Json]],
    runs: list[tuple[Observation, Observation]] | None,
    blocked: dict[str, Json] | None,
    *,
    with_note: bool,
) -> dict[str, Json]:
    """Return a view with the arm's inputs. `runs` has the stale procedure on each runtime."""
    task = sheet.task

    def shown(observation: Observation) -> str:
        return observation.failure() or observation.stdout.strip()[:2000]

    return {
        **_with_code(task),
        "note": task.note.text if with_note else None,
        "menus": {} if sheet.form == FREE else sheet.menus,
        "current": task.fragments(task.stale),
        "form": sheet.form,
        "budget": sheet.budget,
        "inputs": inputs,
        "runs": runs and [{"old": shown(old), "new": shown(new)} for old, new in runs],
        "blocked": blocked,
    }


def auditor_view(task: VisibleTask) -> dict[str, Json]:
    """Return a view of everything but hidden inputs and results."""
    return _with_code(task) | {
        "source": task.note.source,
        "kind": task.kind,
        "inputs": [*task.inputs.typical, task.inputs.edge],
        "assertions": [assertion.model_dump() for assertion in task.assertions],
        "questions": QUESTIONS,
    }


def _migration(task: VisibleTask) -> dict[str, Json]:
    old, new = task.old, task.new
    return {"requirement": task.requirement, "note": task.note.text, "old": old, "new": new}


def _with_code(task: VisibleTask) -> dict[str, Json]:
    menus, stale = {name: f.menu for name, f in task.menus.items()}, task.program(task.stale)
    return _migration(task) | {"template": task.template, "menus": menus, "stale": stale}


def sample_views(role: str, task: VisibleTask) -> list[dict[str, Json]]:
    """Return views with made-up results, on which a freeze tries a prompt before any run."""
    observation = Observation(0, "null")
    if role in ("writer", "repairer"):
        return [author_view(role, task, observation)]
    if role == "audit":
        return [auditor_view(task)]
    inputs, noted = task.inputs.typical, role != "probe"
    blocked = {"program": task.program(task.stale), "passed": [False] * len(inputs)}
    variants = (None, None, None), (1, [(observation, observation)] * len(inputs), blocked)
    return [
        attempt_view(AnswerSheet(task, form, False, budget), inputs, runs, again, with_note=noted)
        for form in FORMS
        for budget, runs, again in variants
    ]
