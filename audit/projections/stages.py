"""The tables of stages, the changes to them, and their hypotheses."""

from ledger.audit.analysis import accounting, summary, timeline
from ledger.audit.analysis.stage import Analysis
from ledger.audit.projections import agent, trials
from ledger.audit.projections.batch import RowBatch
from ledger.audit.projections.writer import RowWriter
from ledger.stages.design.changes import changes
from ledger.stages.design.schema import describe
from ledger.stages.events.history import Logged, Stage
from ledger.stages.events.records import OfStage, StageAmended, StageDeviated, StageFrozen


def frozen(writer: RowWriter, event: Logged[StageFrozen]) -> None:
    _change(writer, event, "freeze")
    _plan(writer, writer.history.stages[event.record.stage], event.seq)


def amended(writer: RowWriter, event: Logged[StageAmended]) -> None:
    stage = writer.history.stages[event.record.stage]
    old, new = (stage.version_at(seq).frozen for seq in (event.seq, event.seq + 1))
    changed = ", ".join(change.name for change in changes(old, new))
    _change(writer, event, "amendment", event.record.reason, changed)
    _plan(writer, stage, event.seq)


def deviated(writer: RowWriter, event: Logged[StageDeviated]) -> None:
    _change(writer, event, "deviation", event.record.reason)


def put_hypotheses(batch: RowBatch, analysis: Analysis) -> None:
    plain = "id decision confirmatory metric estimate p p_adjusted clusters family evidence"
    for result in analysis.hypotheses:
        batch.put(
            "hypotheses",
            **{name: getattr(result, name) for name in plain.split()},
            stage=analysis.stage,
            treatment=describe(result.treatment),
            control=describe(result.control),
            ci_low=result.ci[0],
            ci_high=result.ci[1],
            explanation="\n".join(summary.explanation(result)),
        )


def _change(
    writer: RowWriter,
    event: Logged[OfStage],
    kind: str,
    reason: str | None = None,
    changed: str | None = None,
) -> None:
    stage = writer.history.stages[event.record.stage]
    writer.put(
        "changes",
        event=event.seq,
        stage=stage.name,
        time=event.time,
        kind=kind,
        timing=timeline.timing(stage, event.seq),
        known=str(timeline.StageProgress.at(stage, event.seq)),
        changed=changed,
        reason=reason,
    )


def _plan(writer: RowWriter, stage: Stage, seq: int) -> None:
    if seq != stage.versions[-1].seq:
        return  # a later version, in this same pass, writes it
    design, account = stage.frozen.design, accounting.account(stage)
    writer.put(
        "stages",
        stage=stage.name,
        title=design.title,
        protocol=design.protocol.kind,
        frozen=stage.versions[0].seq,
        amendments=len(stage.versions) - 1,
        planned=account.planned,
        completed=account.completed,
        failed=account.failed,
        missing=account.missing,
        sealed=stage.sealed,
    )
    trials.plan(writer, stage)
    agent.supersede(writer, stage)
