"""The projection's file, which follows a study while others read it."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.resources import files
from itertools import filterfalse
from pathlib import Path

from ledger import Log, VerificationError
from ledger.audit.analysis.stage import Analysis
from ledger.audit.projections import events, stages, unverified
from ledger.audit.projections.batch import RowBatch, RowWriter
from ledger.audit.verify.study import VerifiedStudy
from ledger.stages.events.history import History

_WHEN_WITHHELD = "verification", "events"
_LATE_INDEX = re.compile(r" ON (events|trials|metrics|uses) ")  # no update looks rows up by these


class Projection:
    """A study as SQLite tables. One thread writes it, and each call is one transaction."""

    def __init__(self, path: Path) -> None:
        self._connection = sqlite3.connect(path, isolation_level=None, timeout=2)
        self._connection.execute("PRAGMA synchronous = OFF")  # it is disposable
        self._connection.execute("PRAGMA secure_delete = ON")
        self._connection.execute("PRAGMA cache_size = -32768")  # in KiB
        self._history: History | None = None  # of which the tables hold `_size` events
        self._readable: object = None
        self._size = 0
        self._dropped = False  # whether the WAL may still hold what was dropped

    def update(self, study: VerifiedStudy) -> None:
        """Add the new events. After a rebuild, `hypotheses` is empty until `write_hypotheses`."""
        history = study.history
        follows = history is self._history and history.readable() == self._readable
        writer = RowWriter(self._connection, history, self._size if follows else 0)
        with self._transaction(writer):
            late = [] if follows else self._recreate_tables()
            self._connection.execute("DELETE FROM verification")
            for detail in study.established:
                writer.put("verification", finding="established", detail=detail)
            for detail in study.not_established:
                writer.put("verification", finding="not established", detail=detail)
            events.project(writer)
            writer.flush()
            for statement in late:
                self._connection.execute(statement)
        self._history, self._readable, self._size = history, history.readable(), history.log.size

    def write_hypotheses(self, analyses: Iterable[Analysis]) -> None:
        """Replace the hypotheses with those of `analyses`, unless results are withheld."""
        if self._history is not None:
            with self._transaction(batch := RowBatch(self._connection)):
                self._connection.execute("DELETE FROM hypotheses")
                for analysis in analyses:
                    stages.put_hypotheses(batch, analysis)

    def withhold(self, log: Log, error: VerificationError) -> None:
        """Keep only problems and raw events: no result comes from a log that does not verify."""
        self._history = None
        for source in log, None:  # the results must go, even if there is no room for the events
            with suppress(sqlite3.Error):
                self._withhold(source, error)
                return

    def close(self) -> None:
        self._connection.close()

    def _withhold(self, log: Log | None, error: VerificationError) -> None:
        with self._transaction(batch := RowBatch(self._connection)):
            for statement in self._recreate_tables():
                self._connection.execute(statement)
            self._drop(but=_WHEN_WITHHELD)
            for found in error.problems:
                batch.put("verification", finding="problem", event=found.seq, detail=found.message)
            if log:
                unverified.project(batch, log)

    @contextmanager
    def _transaction(self, batch: RowBatch) -> Iterator[None]:
        with self._connection:
            self._connection.execute("BEGIN IMMEDIATE")
            yield
            batch.flush()
        # Not before the first build, which has no readers and which a WAL would write twice.
        self._connection.execute("PRAGMA journal_mode = WAL")
        if self._dropped:  # a slow reader can prevent this, and then the next call tries again
            checkpoint = self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)")
            self._dropped = bool(checkpoint.fetchone()[0])

    def _recreate_tables(self) -> list[str]:
        """Make empty tables, and return the indexes that are quicker to make once they are full."""
        self._drop()
        schema = files("ledger.audit.projections").joinpath("schema.sql").read_text("utf-8")
        statements = schema.split(";")  # `executescript` would commit
        for statement in filterfalse(_LATE_INDEX.search, statements):
            self._connection.execute(statement)
        return list(filter(_LATE_INDEX.search, statements))

    def _drop(self, but: tuple[str, ...] = ()) -> None:
        self._dropped = True
        tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB 'sqlite_*'"
        for (name,) in self._connection.execute(tables).fetchall():
            if name not in but:
                self._connection.execute(f'DROP TABLE "{name}"')
