"""The raw events of a log that does not verify. Nothing about its rows can be assumed."""

import sqlite3
from collections.abc import Iterator
from contextlib import suppress

from ledger import LedgerError, Log, VerificationError, merkle
from ledger.audit.projections.batch import RowBatch, as_json
from ledger.blobs import to_text
from ledger.events import RESERVED, parse


def project(batch: RowBatch, log: Log) -> None:
    for seq, body in _bodies(batch, log):
        row: dict[str, object] = {"data": to_text(body)}
        with suppress(VerificationError):
            event = parse(seq, body)
            row = {"time": event.time, "type": event.type, "data": to_text(bytes(event.raw_data))}
            row["blobs"] = as_json(event.blobs) if event.blobs else None
            if event.type.startswith(RESERVED) and isinstance(data := event.data, dict):
                row |= {key: data[key] for key in ("stage", "trial") if type(data.get(key)) is str}
        batch.put("events", seq=seq, hash=merkle.leaf_hash(body).hex(), **row)


def _bodies(batch: RowBatch, log: Log) -> Iterator[tuple[int, bytes]]:
    last = None
    try:
        kind = "SELECT type FROM sqlite_master WHERE name = 'events' COLLATE NOCASE"
        if ("view",) in log.store.query(kind):  # it could run for ever
            raise LedgerError("they are a view, and no table")
        for seq, body, _ in log.store.rows(-(2**63), 2**63 - 1):
            if isinstance(seq, int):
                yield (last := seq), body or b""
    except (LedgerError, sqlite3.Error, TypeError, OverflowError) as error:
        which = "The events" if last is None else f"The events after {last}"
        batch.put("verification", finding="problem", detail=f"{which} cannot be shown: {error}")
