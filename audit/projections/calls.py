"""The table of model calls: a row for each request, completed by its answer."""

from ledger.audit.projections.writer import RowWriter
from ledger.stages.events.calls import ModelFailed, ModelReplied, ModelRequested
from ledger.stages.events.history import Logged


def requested(writer: RowWriter, event: Logged[ModelRequested]) -> None:
    record = event.record
    writer.put(
        "calls",
        request=event.seq,
        stage=record.stage,
        trial=record.trial,
        model=record.model,
        effect=record.effect,
        attempt=record.attempt,
        outcome="in flight",
        prompt=event.blobs.get("request"),
    )


def replied(writer: RowWriter, event: Logged[ModelReplied]) -> None:
    record = event.record
    _answer(
        writer,
        event,
        outcome="replied",
        finish=record.finish,
        input_tokens=record.input_tokens,
        output_tokens=record.output_tokens,
        reply=event.blobs.get("reply"),
    )


def failed(writer: RowWriter, event: Logged[ModelFailed]) -> None:
    record, error = event.record, event.blobs.get("error")
    _answer(writer, event, outcome="failed", cause=record.cause, status=record.status, reply=error)


def _answer(writer: RowWriter, event: Logged[ModelReplied | ModelFailed], **values: object) -> None:
    """Complete the last request with this key. One that a kill cut off stays in flight."""
    values |= {"answer": event.seq, "ms": event.record.ms}
    columns = ", ".join(f"{column} = ?" for column in values)
    last = "SELECT max(request) FROM calls WHERE effect = ? AND stage = ? AND request < ?"
    key = event.record.effect, event.record.stage, event.seq
    writer.update(f"UPDATE calls SET {columns} WHERE request = ({last})", *values.values(), *key)
