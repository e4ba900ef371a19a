"""What the roles that call a model share: their prompts, their keys, and admission."""

from collections import defaultdict

import msgspec

from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.design.identity import address
from ledger.stages.repair.evaluator import TaskEvaluator, settings_of
from ledger.strictjson import Json

NOT_ADMITTED = "not admitted"  # the cause of a trial's failure, when its model did not qualify


def model_of(trial: Trial) -> str:
    return str(trial.condition["model"])


def render(evaluator: TaskEvaluator, prompt: str, view: dict[str, Json]) -> str:
    from ledger.stages.inputs.templates import Templates  # late, as the audit renders nothing

    return Templates(evaluator.frozen.file).render(prompt, f"task {evaluator.item.id!r}", **view)


def role_key(evaluator: TaskEvaluator, trial: Trial, *about: Json) -> str:
    """Return a call's key, from all that its request depends on, without rendering it."""
    frozen, model = evaluator.frozen, model_of(trial)
    files = {path: file.ref for path, file in frozen.manifest.files.items() if file.shared}
    return address([evaluator.basis, files, model, frozen.design.models[model].identity, *about])


def may_be_called(frozen: FrozenDesign, model: str) -> bool:
    """Return whether the model is admitted, as any is while admission has no results yet."""
    admission = settings_of(frozen).admission
    if admission is None or not _results(frozen, admission):
        return True
    return why_not_admitted(frozen, model) is None


def why_not_admitted(frozen: FrozenDesign, model: str) -> str | None:
    """Return why the admission results that the freeze committed to rule the model out, or None."""
    settings = settings_of(frozen)
    if settings.admission is None:
        return None
    values: defaultdict[str, list[float]] = defaultdict(list)
    for row in _results(frozen, settings.admission):
        if row["condition"].get("model") == model:
            for metric in "score", "output_tokens", "seconds":
                values[metric].append(row["metrics"].get(metric) or 0)
    scores = values["score"]
    if not scores or min(scores) < 1:
        return f"it echoed {sum(score >= 1 for score in scores)} of {len(scores)} outputs exactly"
    speed = sum(values["output_tokens"]) / max(sum(values["seconds"]), 0.001)
    if speed < settings.tokens_per_second:
        return f"it wrote {speed:.1f} tokens a second; the floor is {settings.tokens_per_second:g}"
    return None


def _results(frozen: FrozenDesign, stage: str) -> list[dict[str, Json]]:
    content = frozen.read(frozen.manifest.builds_on[stage])
    return msgspec.json.decode(content, type=list[dict[str, Json]])
