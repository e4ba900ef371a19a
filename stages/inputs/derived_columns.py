"""Columns that Jinja templates compute from a row's other columns."""

import json
import posixpath
import re
from collections.abc import Mapping

from ledger import InputError, strictjson
from ledger.stages.inputs.rows import Rows, cell_named
from ledger.stages.inputs.templates import Templates

_ONE_EXPRESSION = re.compile(r"\{\{-?((?:(?!\{[{%#]).)*?)-?\}\}\n?", re.DOTALL)
# Jinja would print a list, an object or a boolean as Python does. These are passed on as JSON.
_AS_VALUE = (
    "{%% set value = (%s) %%}"
    "{%% if value is boolean or "
    "(value is defined and value is sequence and value is not string) %%}"
    "j{{ value | tojson }}{%% else %%}t{{ value }}{%% endif %%}"
)


class DerivedColumns:
    """The templates of `[items.derive]`. Each sees the columns that those before it made."""

    def __init__(self, templates: Mapping[str, str]) -> None:
        self._names = {column: f"items.derive.{column}" for column in templates}
        self._sources = {self._names[column]: _marked(text) for column, text in templates.items()}
        self._templates = Templates(self._source)

    def add_to(self, table: Rows) -> None:
        """Add the columns to the rows of a file. One that the file has too is replaced."""
        file = {"file": posixpath.basename(table.name), "path": table.name}
        for number, row in enumerate(table.rows, 1):
            for column, name in self._names.items():
                text = self._templates.render(name, row.place, item=row.cells, row=number, **file)
                value = json.loads(text[1:]) if text.startswith("j") else text[1:]
                row.cells.pop(cell_named(row.cells, column) or column, None)
                row.cells[column] = strictjson.plain(value, f"{row.place}: {column}")

    def _source(self, name: str) -> bytes:
        if name not in self._sources:
            raise InputError(f"items.derive: a template here cannot include {name!r}")
        return self._sources[name].encode()


def _marked(template: str) -> str:
    """Return the template with its output marked by a first letter: j for JSON, or t for text."""
    alone = _ONE_EXPRESSION.fullmatch(template)
    return _AS_VALUE % alone[1] if alone and alone[1].strip() else f"t{template}"
