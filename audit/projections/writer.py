"""The writer through which events become rows."""

import sqlite3

from ledger import UnreadableError
from ledger.audit.projections.batch import RowBatch
from ledger.blobs import Ref, to_text
from ledger.stages.events.history import History, Stage


class RowWriter(RowBatch):
    """A batch of rows for the events from `start`, all of which `history` already holds."""

    def __init__(self, connection: sqlite3.Connection, history: History, start: int) -> None:
        super().__init__(connection)
        self.history, self.start = history, start
        self.new_blobs: set[Ref] = set()  # put, and not yet flushed

    def flush(self) -> None:
        super().flush()
        self.new_blobs.clear()

    def replans(self, stage: Stage) -> bool:
        """Say whether this pass writes the stage's whole plan, each trial in its final state."""
        return stage.versions[-1].seq >= self.start

    def text(self, stage: str, ref: Ref | None) -> str | None:
        """Return a blob's text, or why it cannot be read. Only revealed keys open sealed blobs."""
        try:
            return ref and to_text(self.history.stages[stage].frozen.read(ref))
        except UnreadableError as error:
            return f"({error})"
