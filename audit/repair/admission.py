"""The table of which models were admitted to a stage."""

from ledger.audit.analysis.provenance import of_trials
from ledger.audit.repair.results import Results
from ledger.audit.tables import Row, Table
from ledger.stages.design.schema import MODEL
from ledger.stages.events.history import History, Stage
from ledger.stages.repair.evaluator import settings_of
from ledger.stages.repair.roles import why_not_admitted


def tables(history: History, stage: Stage, results: Results) -> list[Table]:
    if (name := settings_of(results.frozen).admission) is None:
        return []
    earlier = history.stages[name]
    plan = earlier.version_at(stage.versions[-1].seq).frozen.trials
    rows: list[Row] = []
    for model in results.models:
        why = why_not_admitted(results.frozen, model)
        own = of_trials(earlier, (t.id for t in plan.values() if t.condition.get(MODEL) == model))
        rows.append(([model, "not admitted" if why else "admitted", why or ""], own))
    note = f"From stage {name}. A model that is not admitted is not run, and has no counts."
    return [Table.of("admission", "Admission", ["Model", "Status", "Why"], rows, note)]
