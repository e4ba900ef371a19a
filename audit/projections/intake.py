"""What the functions that project events have to work with."""

import sqlite3

from ledger import UnreadableError
from ledger.audit.projections.batch import RowBatch
from ledger.blobs import Ref, to_text
from ledger.stages.events.history import History, Stage


class Intake(RowBatch):
    """One pass over the events from `start`. The history has already taken in all of them."""

    def __init__(self, connection: sqlite3.Connection, history: History, start: int) -> None:
        super().__init__(connection)
        self.history, self.start = history, start
        self.new_blobs: set[Ref] = set()  # put, and not yet flushed

    def flush(self) -> None:
        super().flush()
        self.new_blobs.clear()

    def replans(self, stage: Stage) -> bool:
        """Whether this pass writes the stage's whole plan, each trial as it stands at the end."""
        return stage.versions[-1].seq >= self.start

    def text(self, stage: str, ref: Ref | None) -> str | None:
        """Sealed content stays sealed: a verified history has only the keys that were revealed."""
        try:
            return ref and to_text(self.history.stages[stage].frozen.read(ref))
        except UnreadableError as error:
            return f"({error})"
