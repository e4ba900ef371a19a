"""The tables of trials and their metrics."""

from ledger.audit.analysis import accounting
from ledger.audit.projections.batch import as_json
from ledger.audit.projections.writer import RowWriter
from ledger.stages.design.frozen import Trial
from ledger.stages.design.schema import Condition, describe
from ledger.stages.events.history import Logged, Stage
from ledger.stages.events.records import TrialFinished, TrialStarted
from ledger.stages.inputs.toml import text_of


def plan(writer: RowWriter, stage: Stage) -> None:
    """Write every planned trial, and every started one that is no longer planned."""
    writer.connection.execute("DELETE FROM trials WHERE stage = ?", [stage.name])
    ever = {name: trial for v in stage.versions for name, trial in v.frozen.trials.items()}
    spelled = {id(c): _spelled(c) for v in stage.versions for c in v.frozen.conditions}
    for name, trial in sorted(ever.items()):  # the order of the tables' keys, which is quickest
        if name in stage.frozen.trials or name in stage.starts:
            _put(writer, stage, trial, spelled[id(trial.condition)])


def started(writer: RowWriter, event: Logged[TrialStarted]) -> None:
    stage = writer.history.stages[event.record.stage]
    if not writer.replans(stage):
        _put(writer, stage, stage.frozen.trials[event.record.trial])


def finished(writer: RowWriter, event: Logged[TrialFinished]) -> None:
    record, stage = event.record, writer.history.stages[event.record.stage]
    if not writer.replans(stage):
        _put(writer, stage, stage.frozen.trials[record.trial])
        counts = f"{record.status} = {record.status} + 1, missing = missing - 1"
        writer.update(f"UPDATE stages SET {counts} WHERE stage = ?", stage.name)


def _spelled(condition: Condition) -> tuple[str, str]:
    return describe(condition), as_json({f: text_of(level) for f, level in condition.items()})


def _put(
    writer: RowWriter, stage: Stage, trial: Trial, spelled: tuple[str, str] | None = None
) -> None:
    outcome, starts = stage.outcomes.get(trial.id), stage.starts.get(trial.id, [])
    for metric, value in outcome.record.metrics.items() if outcome else ():
        number = None if value is None else float(value)
        writer.put("metrics", stage=stage.name, trial=trial.id, metric=metric, value=number)
    condition, levels = spelled or _spelled(trial.condition)
    writer.put(
        "trials",
        stage=stage.name,
        trial=trial.id,
        item=trial.item.id,
        cluster=trial.item.cluster,
        condition=condition,
        levels=levels,
        repeat=trial.repeat,
        status=accounting.status_of(stage, trial.id),
        cause=outcome and outcome.record.cause,
        metrics=outcome and as_json(outcome.record.metrics),
        error=outcome and writer.text(stage.name, outcome.blobs.get("error")),
        starts=len(starts),
        superseded=trial.id not in stage.frozen.trials,
        started=starts[0] if starts else None,
        finished=outcome and outcome.seq,
    )
