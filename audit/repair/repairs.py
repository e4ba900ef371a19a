"""Tables and the figure of models' repairs."""

from collections import defaultdict
from itertools import product

from ledger.audit.figures import Figure, Point, Scatter, Series
from ledger.audit.repair.attempts import (
    OUTCOMES,
    RecordedAttempt,
    attempts_on,
    behind_attempts,
    by_arm,
    counts,
    share,
)
from ledger.audit.repair.breaches import first_breach
from ledger.audit.repair.results import Results
from ledger.audit.tables import Cell, Row, Table, count
from ledger.stages.inputs.toml import Scalar, text_of
from ledger.stages.repair.gates import Gate

_COUNTED = (*OUTCOMES, "abstained", "rejected")
_COLUMNS = ["Attempts", "CC", "FA", "FR", "Abstained", "Rejected"]
_DEFAULTS: dict[str, Scalar] = {"budget": "unlimited", "answer": "full", "feedback": True}


def tables(results: Results) -> list[Table]:
    return [_arms(results), _factors(results), _accepted_but_wrong(results)]


def figures(results: Results) -> list[Figure]:
    attempts = [attempt for attempt in attempts_on(results.counted) if not attempt.free]

    def rate(model: str, arm: str, metric: str) -> float | None:
        return share([a for a in attempts if (a.model, a.gate) == (model, Gate(arm))], metric)

    series = []
    for arm in "TE":
        places = {m: (rate(m, "T", "cc_ungated"), rate(m, arm, "fa")) for m in results.models}
        points = [Point(m, x, y) for m, (x, y) in places.items() if x is not None and y is not None]
        series += [Series(f"gate {arm}", tuple(points))] if points else []
    axes = "Capability: CC with no gate, in arm T", "Wrong releases per attempt"
    title = "Wrong releases against capability"
    return [Scatter("capability", title, *axes, tuple(series))] if series else []


def _arms(results: Results) -> Table:
    return Table.of(
        "repairs",
        "Repairs per model and arm",
        ["Model", "Arm", "Answers", *_COLUMNS, "FA, no gate"],
        [
            ([*labels, len(own), *counts(own, *_COUNTED, "fa_ungated")], behind_attempts(own))
            for labels, own in by_arm(results, attempts_on(results.counted))
        ],
        f"Completed attempts on {count(len(results.counted), 'affected test task')}. CC: released "
        "and correct. FA: released and wrong. FR: blocked and correct. Rejected: the last reply "
        "was unusable. No gate: the first answer, released unseen.",
    )


def _factors(results: Results) -> Table:
    factors, attempts = results.frozen.design.factors, attempts_on(results.counted)
    levels = [factors.get(name, [default]) for name, default in _DEFAULTS.items()]
    rows: list[Row] = []
    for model, cell in product(results.models, product(*levels)):
        found = [
            attempt
            for attempt in attempts
            if attempt.model == model
            and cell == tuple(attempt.trial.condition.get(*pair) for pair in _DEFAULTS.items())
        ]
        sizes = len(found), *counts(found, *_COUNTED), share(found, "edits")
        rows.append(([model, *map(text_of, cell), *sizes], behind_attempts(found)))
    return Table.of(
        "factors",
        "Edit budget, answer form and feedback",
        ["Model", "Budget", "Answer", "Feedback", *_COLUMNS, "Edits"],
        rows,
        "All arms together. Edits: the mean number of fields that a final answer changes.",
    )


def _accepted_but_wrong(results: Results) -> Table:
    found = defaultdict[tuple[Cell, ...], list[RecordedAttempt]](list)
    for attempt in attempts_on(results.tasks):
        if attempt.metrics["fa"]:
            task, answer = attempt.task, attempt.final
            chosen = f"its own program, in event {answer.seq}"
            if procedure := answer.record.procedure:
                chosen = "; ".join(task.task.fragments(procedure).values())
            breach = first_breach(results.frozen, attempt.verdicts(answer)["hidden"])
            found[task.item.id, attempt.model, attempt.gate.label, chosen, *breach].append(attempt)
    return Table.of(
        "accepted",
        "Accepted but wrong",
        ["Task", "Model", "Arm", "Answer", "Attempts", "Event", "Hidden check", "Why"],
        [([*row[:4], len(own), *row[4:]], behind_attempts(own)) for row, own in found.items()],
        "On all tasks.",
        detail=True,
    )
