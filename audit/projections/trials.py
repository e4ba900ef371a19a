"""Trials and their metrics."""

from audit import accounting
from audit.projections.batch import as_json
from audit.projections.intake import Intake
from stages.design import describe
from stages.frozen import Trial
from stages.history import Logged, Stage
from stages.inputs.schema import text_of
from stages.records import TrialFinished, TrialStarted


def plan(intake: Intake, stage: Stage) -> None:
    """Every planned trial, and every started one that is no longer planned."""
    intake.connection.execute("DELETE FROM trials WHERE stage = ?", [stage.name])
    ever = {name: trial for v in stage.versions for name, trial in v.frozen.trials.items()}
    for name, trial in ever.items():
        if name in stage.frozen.trials or name in stage.starts:
            _put(intake, stage, trial)


def started(intake: Intake, event: Logged[TrialStarted]) -> None:
    stage = intake.history.stages[event.record.stage]
    if not intake.replans(stage):
        _put(intake, stage, stage.frozen.trials[event.record.trial])


def finished(intake: Intake, event: Logged[TrialFinished]) -> None:
    record, stage = event.record, intake.history.stages[event.record.stage]
    for metric, value in record.metrics.items():
        number = None if value is None else float(value)
        intake.put("metrics", stage=stage.name, trial=record.trial, metric=metric, value=number)
    if not intake.replans(stage):
        _put(intake, stage, stage.frozen.trials[record.trial])
        counts = f"{record.status} = {record.status} + 1, missing = missing - 1"
        intake.update(f"UPDATE stages SET {counts} WHERE stage = ?", stage.name)


def _put(intake: Intake, stage: Stage, trial: Trial) -> None:
    outcome, starts = stage.outcomes.get(trial.id), stage.starts.get(trial.id, [])
    intake.put(
        "trials",
        stage=stage.name,
        trial=trial.id,
        item=trial.item.id,
        cluster=trial.item.cluster,
        condition=describe(trial.condition),
        levels=as_json({factor: text_of(level) for factor, level in trial.condition.items()}),
        repeat=trial.repeat,
        status=accounting.status_of(stage, trial.id),
        cause=outcome and outcome.record.cause,
        metrics=outcome and as_json(outcome.record.metrics),
        error=outcome and intake.text(stage.name, outcome.blobs.get("error")),
        starts=len(starts),
        superseded=trial.id not in stage.frozen.trials,
        started=starts[0] if starts else None,
        finished=outcome and outcome.seq,
    )
