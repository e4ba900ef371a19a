"""The tables and figure of models' repairs, and the table of the contamination probe."""

from collections import defaultdict
from itertools import product

from ledger.audit.figures import Figure, Point, Scatter, Series
from ledger.audit.repair.attempts import (
    OUTCOMES,
    RecordedAttempt,
    attempts_on,
    by_arm,
    counts,
    mean_rate,
    trials_of,
)
from ledger.audit.repair.results import Results, first_breach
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
        return mean_rate([a for a in attempts if (a.model, a.gate) == (model, Gate(arm))], metric)

    series = []
    for arm in "TE":
        rates = {m: (rate(m, "T", "cc_ungated"), rate(m, arm, "fa")) for m in results.models}
        points = [Point(m, x, y) for m, (x, y) in rates.items() if x is not None and y is not None]
        series += [Series(f"gate {arm}", tuple(points))] if points else []
    axes = "Capability: CC with no gate, in arm T", "Wrong releases per attempt"
    title = "Wrong releases against capability"
    return [Scatter("capability", title, *axes, tuple(series))] if series else []


def probe_table(results: Results) -> Table:
    rows: list[Row] = []
    for model in results.models:
        own = [attempt for attempt in attempts_on(results.counted) if attempt.model == model]
        rates = mean_rate(own, "correct"), mean_rate(own, "chance")
        sizes = len(own), *counts(own, "correct", "rejected")
        rows.append(([model, *sizes, *rates], trials_of(own)))
    columns = ["Model", "Answers", "Correct", "Rejected", "Rate", "By chance"]
    tasks = count(len(results.counted), "affected test task")
    note = (
        f"First answers without the change note, on {tasks}. "
        "By chance: the rate of a uniform choice from each repair space."
    )
    return Table.of("probe", "Contamination probe", columns, rows, note)


def _arms(results: Results) -> Table:
    return Table.of(
        "repairs",
        "Repairs per model and arm",
        ["Model", "Arm", "Answers", *_COLUMNS, "FA, no gate"],
        [
            ([*labels, len(own), *counts(own, *_COUNTED, "fa_ungated")], trials_of(own))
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
        sizes = len(found), *counts(found, *_COUNTED), mean_rate(found, "edits")
        rows.append(([model, *map(text_of, cell), *sizes], trials_of(found)))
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
        [([*row[:4], len(own), *row[4:]], trials_of(own)) for row, own in found.items()],
        "On all tasks.",
        detail=True,
    )
