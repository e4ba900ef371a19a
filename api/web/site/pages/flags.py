"""The page of flags: doubts that people raised, and hits of failure modes."""

import sqlite3

from ledger.api.web.site.context import Page, PageContext
from ledger.stages.agent.modes import MODES

_PAGE = 50
_MOST_BESIDE = 10
_KINDS = {
    "open": "mode IS NULL AND resolved IS NULL",
    "resolved": "mode IS NULL AND resolved IS NOT NULL",
    "hits": "mode IS NOT NULL",
    "disputed": "mode IS NOT NULL AND resolved IS NOT NULL",
}


def flags(context: PageContext) -> Page:
    """List flags. With a mode, list its hits in one stage, or else in the observed runs."""
    kind, mode = context.choice("kind", list(_KINDS)) or "open", context.choice("mode", list(MODES))
    sql, name = f"SELECT * FROM flags WHERE {_KINDS[kind]}", context.query.get("stage")
    sql, values = (f"{sql} AND mode = ? AND stage IS ?", [mode, name]) if mode else (sql, [])
    found = context.paginate_query(sql, values, _PAGE)
    return Page("flags.html", kind=kind, mode=mode, name=name, counts=tally(context), flags=found)


def tally(context: PageContext) -> dict[str, int]:
    tallies = ", ".join(f"count(*) FILTER (WHERE {where}) AS {k}" for k, where in _KINDS.items())
    return dict(context.rows(f"SELECT {tallies} FROM flags WHERE event < ?", context.log.size)[0])


def open_by_people(context: PageContext, stage: str | None = None) -> tuple[list[sqlite3.Row], int]:
    """Return the first few open flags, and their count. A flag of no stage is on every stage."""
    rows = context.rows(
        f"SELECT *, count(*) OVER () AS total FROM flags WHERE {_KINDS['open']} AND event < ?"
        " AND coalesce(stage = ?, true) ORDER BY event LIMIT ?",
        *(context.log.size, stage, _MOST_BESIDE),
    )
    return rows, rows[0]["total"] if rows else 0
