"""The table of flags, each with its resolution."""

from ledger.audit.projections.batch import as_json
from ledger.audit.projections.writer import RowWriter
from ledger.stages.events.history import Logged
from ledger.stages.events.records import FlagRaised, FlagResolved


def raised(writer: RowWriter, event: Logged[FlagRaised]) -> None:
    record = event.record
    writer.put(
        "flags",
        event=event.seq,
        stage=record.stage,
        trial=record.trial,
        about=record.event,
        author=record.author,
        reason=record.reason,
        model=record.model,
        mode=record.mode,
        version=record.version,
        steps=as_json(record.steps),
    )


def resolved(writer: RowWriter, event: Logged[FlagResolved]) -> None:
    sql = "UPDATE flags SET resolved = ?, resolved_by = ?, resolution = ? WHERE event = ?"
    writer.update(sql, event.seq, event.record.author, event.record.reason, event.record.flag)
