"""The context that a page's function is given, and the responses that it may return."""

import sqlite3
import tomllib
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from starlette.exceptions import HTTPException

from ledger import UnreadableError, VerifiedLog
from ledger.api.web.following import Snapshot
from ledger.api.web.site import links
from ledger.api.web.views import StageView, StudyView
from ledger.blobs import Ref, is_sealed

SQL: dict[str, str] = tomllib.loads(Path(__file__).with_name("queries.toml").read_text("utf-8"))

T = TypeVar("T")


class Page:
    """A template and its values. It also gets the `context`, and the named parts of the path."""

    def __init__(self, template: str, /, **values: object) -> None:
        self.template, self.values = template, values


@dataclass(frozen=True)
class Download:
    content: bytes
    type: str = "text/plain; charset=utf-8"
    name: str | None = None  # if it is to be saved, and not shown


@dataclass(frozen=True)
class Pagination(Generic[T]):
    """One page of a long list."""

    rows: Sequence[T]
    earlier: str | None = None
    later: str | None = None
    start: int = 0
    total: int | None = None


@dataclass(frozen=True)
class PageContext:
    snapshot: Snapshot
    db: sqlite3.Connection
    path: str
    query: Mapping[str, str]

    @property
    def log(self) -> VerifiedLog:
        return _unless_withheld(self.snapshot.log)

    @property
    def view(self) -> StudyView:
        return _unless_withheld(self.snapshot.view)

    def stage(self, name: str) -> StageView:
        return pick(self.view.stages, name, "stage")

    def rows(self, sql: str, **values: object) -> list[sqlite3.Row]:
        """Run a query with named values. `:size` is given, and needs a log that verifies."""
        size = {"size": self.log.size} if ":size" in sql else {}
        return self.db.execute(sql, {**size, **values}).fetchall()

    def row(self, sql: str, **values: object) -> sqlite3.Row | None:
        return next(iter(self.rows(sql, **values)), None)

    def number(self, key: str) -> int:
        text = self.query.get(key, "")
        if text and not (text.isascii() and text.isdigit() and len(text) <= 18):
            raise HTTPException(400, f"{key} must be a whole number from 0, and is {text!r}.")
        return int(text or 0)

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        if (value := self.query.get(key)) and value not in choices:
            listed = ", ".join(choices)
            raise HTTPException(400, f"{key} must be one of {listed}, and is {value!r}.")
        return value or None

    def here(self, **changed: object) -> str:
        """Return this page's address with other parameters, and no `start` unless one is given."""
        return links.with_query(self.path, **{**self.query, "start": None, **changed})

    def paginate(self, rows: Sequence[T], size: int) -> Pagination[T]:
        if (start := self.number("start")) and start >= len(rows):
            raise HTTPException(404, f"This list has only {len(rows):,} entries.")
        earlier = self.here(start=max(start - size, 0) or None) if start else None
        later = self.here(start=start + size) if start + size < len(rows) else None
        return Pagination(rows[start : start + size], earlier, later, start, len(rows))

    def paginate_query(self, sql: str, size: int, **values: object) -> Pagination[sqlite3.Row]:
        """Return a page of the rows of `sql`, which selects `event` and ends in a WHERE clause."""
        sql += " AND event >= :start AND event < :size ORDER BY event LIMIT :most"
        start = self.number("start")
        rows = self.rows(sql, start=start, most=size + 1, **values)
        later = self.here(start=rows[size]["event"]) if len(rows) > size else None
        return Pagination(rows[:size], self.here() if start else None, later)

    def blob(self, ref: Ref, most: int | None = None) -> bytes:
        """Return a blob. Raises UnreadableError if it is sealed, redacted, or over `most` bytes."""
        found = self.row(SQL["blob"], ref=ref)
        if most and found and (found["bytes"] or 0) > most:
            raise UnreadableError(f"it has {found['bytes']:,} bytes, too many for a page")
        stored = self.log.blob(ref)
        if not is_sealed(ref):
            return stored
        for seal in self.view.seals:
            with suppress(UnreadableError):  # another stage's key
                return seal.open(stored)
        raise UnreadableError("it is sealed until the study's author reveals it")


def pick(among: Mapping[str, T], name: str, what: str) -> T:
    if name not in among:
        raise HTTPException(404, f"There is no {what} {name!r}.")
    return among[name]


def nth(among: Sequence[T], number: int, what: str) -> T:
    """Return the entry with this number, counting from 1, or answer 404."""
    if not 1 <= number <= len(among):
        raise HTTPException(404, f"There is no {what} {number}.")
    return among[number - 1]


def _unless_withheld(value: T | None) -> T:
    if value is None:
        raise HTTPException(409, "Nothing is computed from a log that does not verify.")
    return value
