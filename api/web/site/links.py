"""The addresses of the pages. Names are tilde-encoded, which leaves no slash or dot in them."""

import re
import sqlite3
from collections.abc import Mapping
from urllib.parse import urlencode

from datasette.utils import tilde_encode
from markupsafe import Markup

Row = sqlite3.Row | Mapping[str, object]

_EVENT_COLUMN = re.compile(
    "seq|event|frozen|last_event|started|finished|first_used|used|request|answer|about|resolved|run"
)
_REF = re.compile(r"(sealed:)?[0-9a-f]{64}")
_TRIAL = re.compile(r"[0-9a-f]{32}")


def with_query(path: str, /, **query: object) -> str:
    given = {key: value for key, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, errors='backslashreplace')}" if given else path


def stage(name: str, /, *parts: object, **query: object) -> str:
    path = "/".join(tilde_encode(str(part)) for part in ("stages", name, *parts))
    return with_query(f"/{path}", **query)


def blob(ref: str) -> str:
    return f"/blobs/{tilde_encode(ref)}"


def runs(stage: str | None, /, **query: object) -> str:
    """Return the address of a stage's runs, or with no stage, of the observed runs."""
    return with_query("/runs", stage=stage, **query)


def table(name: str, /, **filters: object) -> str:
    return with_query(f"/study/{name}", **filters)


def cell(row: Row, column: str, value: object) -> Markup | None:
    """Return a cell of Datasette's tables and queries as a link, chosen by its column's name."""
    if isinstance(value, dict):  # a foreign key, which Datasette has expanded
        value = value["value"]
    if isinstance(value, int) and _EVENT_COLUMN.fullmatch(column):
        return _link(f"/{'runs' if column == 'run' else 'events'}/{value}", str(value))
    if not isinstance(value, str) or not value:
        return None
    if column == "stage":
        return _link(stage(value), value)
    if column != "hash" and _REF.fullmatch(value):
        return _link(blob(value), value[:-54] + "…")
    if column == "trial" and _TRIAL.fullmatch(value):
        name = _stage_of(row)
        url = stage(name, "trials", value) if name else table("trials", trial=value)
        return _link(url, value[:10] + "…")
    if column == "id" and (name := _stage_of(row)):
        return _link(stage(name, "hypotheses", value), value)
    return None


def key_cell(column: str, text: str) -> Markup | None:
    is_event = _EVENT_COLUMN.fullmatch(column) and text.isdecimal()
    return cell({}, column, int(text) if is_event else text)


def _stage_of(row: Row) -> str | None:
    name = dict(row).get("stage")
    name = name["value"] if isinstance(name, dict) else name
    return name if isinstance(name, str) else None


def _link(url: str, text: str) -> Markup:
    return Markup('<a href="{}">{}</a>').format(url, text)
