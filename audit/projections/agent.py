"""Agents' runs, from trials and from observations, and what was found in each."""

from contextlib import suppress

from ledger import UnreadableError
from ledger.audit.agent.runs import UNUSABLE, ClassifiedRun, read_observed, run_of
from ledger.audit.agent.summary import label_of
from ledger.audit.projections.batch import LONGEST_TEXT, Whole, as_json
from ledger.audit.projections.intake import Intake
from ledger.blobs import is_sealed, to_text
from ledger.events import Record
from ledger.stages.agent.modes import MODES
from ledger.stages.agent.records import Ended
from ledger.stages.events.history import Logged, Stage
from ledger.stages.events.records import Observed, OfStage, TrialFinished


def finished(intake: Intake, event: Logged[TrialFinished]) -> None:
    history, record = intake.history, event.record
    stage = history.stages[record.stage]
    if stage.frozen.design.protocol.kind != "agent" or record.cause:
        return
    used = (history.event(seq).record for seq in sorted(record.uses, reverse=True))
    _put(
        intake,
        event,
        run_of(stage, event),
        stage=stage.name,
        trial=record.trial,
        ending=next((each.ending for each in used if isinstance(each, Ended)), None),
        superseded=record.trial not in stage.frozen.trials,
    )


def observed(intake: Intake, event: Logged[Observed]) -> None:
    try:
        trajectory, findings = read_observed(intake.history, event)
    except UNUSABLE:
        return
    run = ClassifiedRun.of(event.record.source, trajectory, findings, event.seq)
    _put(intake, event, run, ending=trajectory.ending, superseded=False)


def supersede(intake: Intake, stage: Stage) -> None:
    """Once the stage's trials have been put again."""
    now = "SELECT superseded FROM trials WHERE stage = runs.stage AND trial = runs.trial"
    intake.update(f"UPDATE runs SET superseded = ({now}) WHERE stage = ?", stage.name)


def _put(intake: Intake, event: Logged[Record], run: ClassifiedRun, **more: object) -> None:
    model, tier = label_of(run, "model"), label_of(run, "tier")
    intake.put(
        "runs", event=event.seq, name=run.name, model=model, tier=tier, solved=run.solved, **more
    )
    for mode, finding in run.findings.items():
        intake.put(
            "findings",
            run=event.seq,
            mode=mode,
            found_by=MODES[mode].by if mode in MODES else None,
            status=finding.status,
            hits=len(finding.hits),
            steps=as_json(sorted({step for hit in finding.hits for step in hit.steps})),
            evidence="\n\n".join(hit.evidence for hit in finding.hits) or None,
            note=finding.note,
        )
    for role in "trajectory", "findings":
        _keep_whole(intake, event, role)


def _keep_whole(intake: Intake, event: Logged[Record], role: str) -> None:
    """Not by `blobs.role`, since the same bytes may first have come under another name."""
    ref = event.blobs.get(role)
    if ref and (isinstance(event.record, OfStage) or not is_sealed(ref)):
        with suppress(UnreadableError):
            if len(content := intake.history.read_blob(event, ref)) > LONGEST_TEXT:
                sql = "UPDATE blobs SET content = ? WHERE ref = ?"
                intake.update(sql, Whole(to_text(content)), ref)
