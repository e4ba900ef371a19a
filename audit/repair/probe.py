"""The table of the contamination probe."""

from audit.repair.attempts import attempts_on, counts, share
from audit.repair.results import Results
from audit.tables import Cell, Table, count


def tables(results: Results) -> list[Table]:
    rows: list[list[Cell]] = []
    for model in results.models:
        own = [attempt for attempt in attempts_on(results.counted) if attempt.model == model]
        rates = share(own, "correct"), share(own, "chance")
        rows.append([model, len(own), *counts(own, "correct", "rejected"), *rates])
    columns = ["Model", "Answers", "Correct", "Rejected", "Rate", "By chance"]
    tasks = count(len(results.counted), "affected test task")
    note = (
        f"First answers without the change note, on {tasks}. "
        "By chance: the rate of a uniform choice from each repair space."
    )
    return [Table("probe", "Contamination probe", columns, rows, note)]
