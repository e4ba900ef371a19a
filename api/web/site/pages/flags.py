"""Doubts that people raised, and hits of failure modes."""

import sqlite3

from ledger.api.web.site.visit import Page, Visit
from ledger.stages.agent.modes import MODES

_PAGE = 50
_MOST_BESIDE = 10
_KINDS = {
    "open": "mode IS NULL AND resolved IS NULL",
    "resolved": "mode IS NULL AND resolved IS NOT NULL",
    "hits": "mode IS NOT NULL",
    "disputed": "mode IS NOT NULL AND resolved IS NOT NULL",
}


def flags(visit: Visit) -> Page:
    """With a mode, only its hits in one stage, or else in the observed runs."""
    kind, mode = visit.choice("kind", list(_KINDS)) or "open", visit.choice("mode", list(MODES))
    sql, name = f"SELECT * FROM flags WHERE {_KINDS[kind]}", visit.query.get("stage")
    sql, values = (f"{sql} AND mode = ? AND stage IS ?", [mode, name]) if mode else (sql, [])
    found = visit.keyed(sql, values, _PAGE)
    return Page("flags.html", kind=kind, mode=mode, name=name, counts=tally(visit), flags=found)


def tally(visit: Visit) -> dict[str, int]:
    tallies = ", ".join(f"count(*) FILTER (WHERE {where}) AS {k}" for k, where in _KINDS.items())
    return dict(visit.rows(f"SELECT {tallies} FROM flags WHERE event < ?", visit.log.size)[0])


def open_by_people(visit: Visit, stage: str | None = None) -> tuple[list[sqlite3.Row], int]:
    """The first few, and how many there are. A flag of no stage bears on every stage."""
    rows = visit.rows(
        f"SELECT *, count(*) OVER () AS total FROM flags WHERE {_KINDS['open']} AND event < ?"
        " AND coalesce(stage = ?, true) ORDER BY event LIMIT ?",
        *(visit.log.size, stage, _MOST_BESIDE),
    )
    return rows, rows[0]["total"] if rows else 0
