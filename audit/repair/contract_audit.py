"""Tables of the contract audit."""

from ledger.audit.repair.attempts import RecordedAttempt, attempts_on, counts, mean_rate, trials_of
from ledger.audit.repair.results import Results
from ledger.audit.tables import Row, Table
from ledger.stages.repair.views import QUESTIONS

_JUDGEMENT = "A model's judgement, which changes no contract."


def tables(results: Results) -> list[Table]:
    return [_summary(results), _flagged_tasks(results)]


def disputed(audit: RecordedAttempt) -> list[int]:
    """Return the numbers, from 1, of the assertions that both replicates disputed."""
    assertions = range(1, len(audit.task.task.assertions) + 1)
    return [number for number in assertions if audit.metrics.get(f"disputes_{number}")]


def _summary(results: Results) -> Table:
    rows: list[Row] = []
    for model in results.models:
        own = [audit for audit in attempts_on(results.tasks) if audit.model == model]
        usable = [audit for audit in own if audit.metrics["flagged"] is not None]
        agreement = mean_rate([audit for audit in usable if audit.task.is_counted], "agreement")
        flags = counts(usable, *QUESTIONS, "flagged")
        cells = len(own), len(usable), *flags, agreement, *counts(own, "rejected")
        rows.append(([model, *cells], trials_of(own)))
    claims = " ".join(f"{name}: {claim}." for name, claim in QUESTIONS.items())
    return Table.of(
        "audit",
        "Contract audit, as judged by models",
        ["Model", "Audits", "Usable", *QUESTIONS, "Flagged", "Agreement", "Rejected replies"],
        rows,
        f"{_JUDGEMENT} Counts are of all tasks, and a flag needs both replicates to deny a claim. "
        f"Agreement: the share of claims on which they agree, on affected test tasks. {claims}",
    )


def _flagged_tasks(results: Results) -> Table:
    rows: list[Row] = []
    for audit in attempts_on(results.tasks):
        if denied := [name for name in QUESTIONS if audit.metrics[name]]:
            assertions = audit.task.task.assertions
            said = "; ".join(f"{n}. {assertions[n - 1].says}" for n in disputed(audit))
            cells = audit.task.item.id, audit.model, " ".join(denied), said
            rows.append(([*cells], trials_of([audit])))
    columns = ["Task", "Model", "Denied", "Disputed assertions"]
    return Table.of("flagged", "Tasks that a model flagged", columns, rows, _JUDGEMENT)
