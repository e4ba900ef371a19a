"""Links from the cells of Datasette's tables and queries, chosen by the column's name."""

import re
import sqlite3
from collections.abc import Mapping

from markupsafe import Markup

from ledger.api.web.site import links

Row = sqlite3.Row | Mapping[str, object]

_EVENT_COLUMNS = frozenset(
    [
        "seq",
        "event",
        "frozen",
        "last_event",
        "started",
        "finished",
        "first_used",
        "used",
        "request",
        "answer",
        "about",
        "resolved",
        "run",
    ]
)
_REF = re.compile(r"(sealed:)?[0-9a-f]{64}")
_TRIAL = re.compile(r"[0-9a-f]{32}")


def linked(row: Row, column: str, value: object) -> Markup | None:
    if isinstance(value, dict):  # a foreign key, which Datasette has expanded
        value = value["value"]
    if isinstance(value, int) and column in _EVENT_COLUMNS:
        return _link(f"/{'runs' if column == 'run' else 'events'}/{value}", str(value))
    if not isinstance(value, str) or not value:
        return None
    if column == "stage":
        return _link(links.stage(value), value)
    if column != "hash" and _REF.fullmatch(value):
        return _link(links.blob(value), value[:-54] + "…")
    if column == "trial" and _TRIAL.fullmatch(value):
        stage = _stage_of(row)
        url = links.stage(stage, "trials", value) if stage else links.table("trials", trial=value)
        return _link(url, value[:10] + "…")
    if column == "id" and (stage := _stage_of(row)):
        return _link(links.stage(stage, "hypotheses", value), value)
    return None


def linked_key(column: str, text: str) -> Markup | None:
    return linked({}, column, int(text) if column in _EVENT_COLUMNS and text.isdecimal() else text)


def _stage_of(row: Row) -> str | None:
    stage = dict(row).get("stage")
    stage = stage["value"] if isinstance(stage, dict) else stage
    return stage if isinstance(stage, str) else None


def _link(url: str, text: str) -> Markup:
    return Markup('<a href="{}">{}</a>').format(url, text)
