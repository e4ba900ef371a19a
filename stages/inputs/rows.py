"""Rows of named cells, as every reader of a table gives them.

Cells of a delimited file stay text, so that 007 and 1.10 survive. What is tidied is listed in
`notes`, and what could be read in two ways is refused.

Earlier versions are kept for the stages that were frozen with them. Version 1 reads every line
ending in a cell as a newline, strips quoted cells under a padded header, and takes one decimal
comma as proof of all. Versions 1 and 2 take a survey export's further header rows for data.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from ledger import InputError
from ledger.stages.inputs.text import choices
from ledger.stages.inputs.toml import TomlTable
from ledger.strictjson import Json

VERSION = 3
UNDEFINED = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "none"})  # in lower case


class ReadOptions(TomlTable):
    """The settings for what a file does not say about itself."""

    HOW: ClassVar[str] = ""  # ends a message that asks for the setting `{}`
    KEEP: ClassVar[str] = ", or list {!r} in `verbatim`"  # offers to leave that column as it is

    encoding: str | None = None
    """The text encoding, such as "cp1252", if it is not UTF-8 or UTF-16."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the numbers leave it in doubt."""
    verbatim: list[str] = []
    """Columns to leave exactly as they are typed."""

    def is_metric(self, column: str) -> bool:
        """Say whether a column is known to hold numbers."""
        return False


@dataclass(frozen=True)
class Layout:
    """What is known of where a file keeps its rows, and of what its columns are called."""

    key: str  # the column that names each row, which also shows where the header is
    needs_key: bool = True
    columns: Sequence[str] = ()  # of a file with no header
    within: str | None = None  # the key of a JSON file's list, or the name of a workbook's sheet


@dataclass(frozen=True)
class Row:
    """The cells of one row, and where it stands in its file."""

    place: str
    cells: dict[str, Json]
    embedded: dict[str, bytes] = field(default_factory=dict)  # by the file name that a cell gives


@dataclass
class Rows:
    """The rows of a file, with notes on what was skipped or changed in reading it."""

    name: str
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row.cells))

    def name_column(self, wanted: str) -> None:
        """Give the column that `wanted` means, whatever its case and spacing, exactly that name."""
        for row in self.rows:
            if wanted not in row.cells:
                alike = [column for column in row.cells if fold(column) == fold(wanted)]
                if len(alike) > 1:
                    raise InputError(f"{row.place}: {wanted!r} could mean any of {alike}")
                if alike:
                    row.cells[wanted] = row.cells.pop(alike[0])
        if wanted not in self.columns:
            raise InputError(f"{self.name} has no column {wanted!r}{choices(wanted, self.columns)}")

    def rewrite(self, column: str, change: Callable[[str], str], note: str) -> None:
        """Change each cell of a column, with a note if that makes a difference."""
        before = [row.cells[column] for row in self.rows]
        after = list(map(change, before))
        if after != before:
            self.notes.append(f"{self.name}: {note.format(column)}")
            for row, cell in zip(self.rows, after, strict=True):
                row.cells[column] = cell


def fold(column: str) -> str:
    """Return a column's name in a form that ignores case and spacing."""
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


def cell_named(cells: dict[str, Json], wanted: str) -> str | None:
    """Return the one column that `wanted` means, whatever its case and spacing."""
    alike = [wanted] if wanted in cells else [name for name in cells if fold(name) == fold(wanted)]
    return alike[0] if len(alike) == 1 else None
