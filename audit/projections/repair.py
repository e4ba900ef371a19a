"""The repair protocol's executions and verdicts."""

from contextlib import suppress

import msgspec

from ledger import UnreadableError
from ledger.audit.projections.batch import as_json
from ledger.audit.projections.writer import RowWriter
from ledger.stages.events.effects import Observation
from ledger.stages.events.history import Logged
from ledger.stages.events.records import Executed
from ledger.stages.repair.verdicts import Verdict


def executed(writer: RowWriter, event: Logged[Executed]) -> None:
    record, seen = event.record, None
    with suppress(UnreadableError, KeyError, ValueError, RecursionError, msgspec.MsgspecError):
        content = writer.history.read_blob(event, event.blobs["observation"])
        seen = msgspec.json.decode(content, type=Observation)
    writer.put(
        "executions",
        event=event.seq,
        stage=record.stage,
        runtime=record.runtime,
        sandbox=record.sandbox,
        program=event.blobs.get("program"),
        input=writer.text(record.stage, event.blobs.get("input")),
        exit=seen and seen.exit,
        stdout=seen and seen.stdout,
        error=seen and seen.failure(),
        ms=record.ms,
    )


def judged(writer: RowWriter, event: Logged[Verdict]) -> None:
    record = event.record
    writer.put(
        "verdicts",
        event=event.seq,
        stage=record.stage,
        item=record.item,
        procedure=as_json(record.procedure),
        inputs=record.inputs,
        failed=as_json(sorted({check for failed in record.failed for check in failed})),
        reasons=writer.text(record.stage, event.blobs.get("reasons")),
    )
