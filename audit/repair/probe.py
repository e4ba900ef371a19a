"""The table of the contamination probe."""

from ledger.audit.repair.attempts import attempts_on, behind_attempts, counts, share
from ledger.audit.repair.results import Results
from ledger.audit.tables import Row, Table, count


def tables(results: Results) -> list[Table]:
    rows: list[Row] = []
    for model in results.models:
        own = [attempt for attempt in attempts_on(results.counted) if attempt.model == model]
        rates = share(own, "correct"), share(own, "chance")
        sizes = len(own), *counts(own, "correct", "rejected")
        rows.append(([model, *sizes, *rates], behind_attempts(own)))
    columns = ["Model", "Answers", "Correct", "Rejected", "Rate", "By chance"]
    tasks = count(len(results.counted), "affected test task")
    note = (
        f"First answers without the change note, on {tasks}. "
        "By chance: the rate of a uniform choice from each repair space."
    )
    return [Table.of("probe", "Contamination probe", columns, rows, note)]
