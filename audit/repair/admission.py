"""Which models qualified to be called."""

from audit.repair.results import Results
from audit.tables import Cell, Table
from stages.repair.bench import settings_of
from stages.repair.roles import why_not_admitted


def tables(results: Results) -> list[Table]:
    if (stage := settings_of(results.frozen).admission) is None:
        return []
    rows: list[list[Cell]] = []
    for model in results.models:
        why = why_not_admitted(results.frozen, model)
        rows.append([model, "not admitted" if why else "admitted", why or ""])
    note = f"From stage {stage}. A model that is not admitted is not run, and has no counts."
    return [Table("admission", "Admission", ["Model", "Status", "Why"], rows, note)]
