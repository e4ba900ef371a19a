"""Batches of rows to write, with every value converted to one that SQLite takes."""

import sqlite3
from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass

import msgspec

from ledger.blobs import Ref
from ledger.stages.events.history import History
from ledger.stages.events.stage import Stage

LONGEST_TEXT = 1 << 20  # characters in a cell
_SHORT_TEXT = 1024  # which does not count toward a flush
_MOST_ROWS = 2000
_MOST_TEXT = 8 << 20

_Rows = list[list[object]]


@dataclass(frozen=True)
class UncutText:
    """Text that is never cut, so that SQL can read it as JSON."""

    text: str


class RowBatch:
    """A buffer of writes. Each flush runs the waiting inserts, and then the waiting updates.

    So an update finds every row that was put before it. It may find later ones too, and only the
    updates that share a statement keep their order.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        self.connection = connection
        self._inserts: defaultdict[tuple[str, ...], _Rows] = defaultdict(list)
        self._updates: defaultdict[str, _Rows] = defaultdict(list)
        self._rows = self._text = 0

    def put(self, table: str, /, **row: object) -> None:
        """Queue a row, which replaces any row with the same key."""
        self._add(self._inserts[table, *row], row.values())

    def update(self, sql: str, *parameters: object) -> None:
        self._add(self._updates[sql], parameters)

    def flush(self) -> None:
        for (table, *columns), rows in self._inserts.items():
            names, marks = ", ".join(columns), ", ".join("?" * len(columns))
            sql = f"INSERT OR REPLACE INTO {table} ({names}) VALUES ({marks})"
            self.connection.executemany(sql, rows)
        for sql, rows in self._updates.items():
            self.connection.executemany(sql, rows)
        self._inserts.clear()
        self._updates.clear()
        self._rows = self._text = 0

    def _add(self, rows: _Rows, values: Collection[object]) -> None:
        cells = list(values)
        for place, value in enumerate(values):
            if type(value) is str:
                if len(value) < _SHORT_TEXT and value.isascii() and "\0" not in value:
                    continue
            elif value is None or (type(value) is int and abs(value) < 2**63):
                continue
            cells[place] = self._cell(value)
        rows.append(cells)
        self._rows += 1
        if self._rows >= _MOST_ROWS or self._text >= _MOST_TEXT:
            self.flush()

    def _cell(self, value: object) -> object:
        if isinstance(value, int):
            return value if -(2**63) <= value < 2**63 else str(value)
        if isinstance(value, UncutText):
            text = value.text
        elif not isinstance(value, str):
            return value
        elif len(text := value) > LONGEST_TEXT:
            text = f"{text[:LONGEST_TEXT]}\n(cut here: the log has {len(text):,} characters)"
        self._text += len(text)
        # SQLite takes no lone surrogate, and shows nothing after a NUL.
        if not text.isascii():
            text = text.encode("utf-8", "backslashreplace").decode()
        return text.replace("\0", "\\0") if "\0" in text else text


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
        return ref and self.history.stages[stage].frozen.shown(ref)


def columns_of(value: object, names: str) -> dict[str, object]:
    """Return the attributes with these `names`, for the columns that have the same names."""
    return {name: getattr(value, name) for name in names.split()}


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()
