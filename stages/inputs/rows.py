"""The reader of rows from CSV, TSV, JSON and JSON Lines.

Cells of a delimited file stay text, so that 007 and 1.10 survive. What is tidied is listed in
`notes`, and what could be read in two ways is refused.

Version 1 is kept for the stages that were frozen with it. It reads every line ending in a cell as
a newline, strips quoted cells under a padded header, and takes one decimal comma as proof of all.
"""

import csv
import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import ClassVar, Literal

from ledger import InputError, limits, strictjson
from ledger.stages.inputs import decimal_commas
from ledger.stages.inputs.json_text import ROWS, json_object, split_json
from ledger.stages.inputs.text import choices, decode_exactly, with_newlines
from ledger.stages.inputs.toml import TomlTable
from ledger.strictjson import Json

VERSION = 2
UNDEFINED = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "none"})  # in lower case

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50  # how far down the header may stand
_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)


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
class Row:
    """The cells of one row, and where it stands in its file."""

    place: str
    cells: dict[str, Json]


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


def read_rows(
    name: str, content: bytes, key: str, reading: ReadOptions, version: int = VERSION
) -> Rows:
    """Return the rows of a file that has a column `key`, which also shows where the header is."""
    remedy = ', or give its encoding, such as "cp1252"' + reading.HOW.format("encoding")
    text = decode_exactly(name, content, reading.encoding, remedy)
    suffix = PurePath(name).suffix.lower()
    looks_json = text.lstrip().startswith(("{", "["))
    if suffix in (".json", ".jsonl", ".ndjson") or (looks_json and suffix not in (".csv", ".tsv")):
        rows = Rows(name, list(_json_rows(name, with_newlines(text), key)))
    else:
        rows = _delimited(
            name, with_newlines(text) if version == 1 else text, key, reading, version
        )
    if not rows.rows:
        raise InputError(f"{name} has no rows")
    rows.name_column(key)
    return rows


def _json_rows(name: str, text: str, key: str) -> Iterator[Row]:
    values = [(f"{name}, line {v.line}", v.value) for v in split_json(name, text, ROWS)]
    if len(values) == 1:
        whole = values[0][1]
        if isinstance(whole, dict) and fold(key) not in map(fold, whole):
            lists = [part for part in whole.values() if isinstance(part, list)]
            whole = lists[0] if len(lists) == 1 else whole  # {"items": [...]}
        if isinstance(whole, list):
            values = [(f"{name}, row {number}", row) for number, row in enumerate(whole, 1)]
    for place, value in values:
        given = json_object(value, place)
        cells = {column: strictjson.plain(v, f"{place}: {column}") for column, v in given.items()}
        yield Row(place, strictjson.plain(cells, place))


def _delimited(name: str, text: str, key: str, reading: ReadOptions, version: int) -> Rows:
    # Unlike str.splitlines, this does not break lines at form feeds or at U+2028.
    result, lines = Rows(name), io.StringIO(text, newline="").readlines()
    start, delimiter = _find_header(name, lines, key)
    if not all(_is_blank(line, delimiter) for line in lines[:start]):
        result.notes.append(f"{name}: took line {start + 1} as the header, and skipped those above")
    (_, header), *records = _records(name, lines, start, delimiter, version)
    columns = [" ".join(cell.split()) for cell in header]
    if repeated := next((c for n, c in enumerate(columns) if c and c in columns[:n]), None):
        raise InputError(f"{name}, line {start + 1}: the column {repeated!r} appears twice")
    key_column = next((column for column in columns if column and fold(column) == fold(key)), None)
    if key_column is None:
        raise InputError(f"{name} has no column {key!r}{choices(key, filter(None, columns))}")
    named = max(index for index, column in enumerate(columns) if column) + 1
    for place, cells in records:
        if [" ".join(cell.split()) for cell in cells] == columns:
            result.notes.append(f"{place}: skipped a second copy of the header")
            continue
        if len(cells) < named or any(cell.strip() for cell in cells[named:]):
            remedy = (
                f"an empty cell still needs its {delimiter!r}"
                if len(cells) < named
                else f"a cell that holds {delimiter!r} needs double quotes around it"
            )
            raise InputError(f"{place}: expected {named} cells, found {len(cells)}; {remedy}")
        row = zip(columns, cells, strict=False)
        result.rows.append(Row(place, {column: cell for column, cell in row if column}))
    if "" in columns[:named]:
        result.notes.append(f"{name}: left out column {columns.index('') + 1}, which has no name")
    if result.rows and _SUMMARY_ROW.fullmatch(result.rows[-1].cells[key_column].strip()):
        _refuse_summary(result.rows[-1], key_column)
    verbatim = set(map(fold, reading.verbatim))
    changeable = [column for column in columns if column and fold(column) not in verbatim]
    # Saving on Windows turns every newline into CRLF, in cells too. A bare one shows it did not.
    if text.count("\n") == text.count("\r\n"):
        for column in changeable:
            result.rewrite(column, lambda c: c.replace("\r\n", "\n"), "read CRLF in {!r} as LF")
    _tidy(result, [c for c in changeable if fold(c) != fold(key)], delimiter, reading, version)
    return result


def _is_blank(line: str, delimiter: str) -> bool:
    return not line.strip(f'{delimiter} "\r\n')


def _refuse_summary(row: Row, key_column: str) -> None:
    """Refuse a footer. Unlike a real row called "sum", it has only numbers beside its name."""
    others = (cell for column, cell in row.cells.items() if column != key_column)
    if all(re.fullmatch(r"[-+\d.,% ]*", cell) for cell in others):
        raise InputError(
            f"{row.place}: {row.cells[key_column]!r} looks like a summary of the rows above; "
            "remove it, or move it up if it is a real row"
        )


def _find_header(name: str, lines: Sequence[str], key: str) -> tuple[int, str]:
    """Return the line of the first row with `key` as a cell, and the delimiter that shows it."""
    csv.field_size_limit(limits.BLOB_BYTES)
    order = "\t" + _DELIMITERS if name.lower().endswith(".tsv") else _DELIMITERS
    tops = {delimiter: _top_rows(lines, delimiter) for delimiter in order}
    fitting = [
        (number, delimiter)
        for delimiter, rows in tops.items()
        for number, cells in rows.items()
        if fold(key) in map(fold, cells)
    ]
    if not fitting:
        every = (cells for rows in tops.values() for cells in rows.values())
        if not (seen := max(every, key=lambda cells: sum(map(bool, cells)), default=[])):
            raise InputError(f"{name} is empty")
        raise InputError(f"{name} has no column {key!r}{choices(key, filter(None, seen))}")
    start, delimiter = min(fitting, key=lambda at: (at[0], -len(tops[at[1]][at[0]])))
    # A value may be spelled like the key, as Indonesian's code is "id". Taking its row for the
    # header would drop every row above it. A title is narrower than its table; a header is not.
    width = sum(map(bool, tops[delimiter][start]))
    gap = max((n for n in range(start) if _is_blank(lines[n], delimiter)), default=-1)
    for number, cells in tops[delimiter].items():
        if gap < number < start and sum(map(bool, cells)) >= max(width, 2):
            raise InputError(
                f"{name}, line {number + 1} has no column {key!r}{choices(key, cells)} "
                f"(if the header is line {start + 1}, put an empty line above it)"
            )
    return start, delimiter


def _top_rows(lines: Sequence[str], delimiter: str) -> dict[int, list[str]]:
    """Return the first rows that are not empty, by the line on which each starts."""
    reader = csv.reader(lines[:_TITLE_ROWS], delimiter=delimiter, skipinitialspace=True)
    rows, start = {}, 0
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            rows[start] = stripped
        start = reader.line_num
    return rows


def _records(
    name: str, lines: Sequence[str], start: int, delimiter: str, version: int
) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and the cells of the header, and of each row below it that is not empty.

    If the header's names have spaces around them, so do the cells, and those are dropped.
    """
    header = lines[start]
    unquoted = header if version == 1 else re.sub(r'"[^"]*"', "name", header)
    body = lines[start:]
    if version > 1:  # files that were joined each bring their header and their byte order mark
        body = [header if line == f"\ufeff{header}" else line for line in body]
    spaced = f"{delimiter} " in delimiter + unquoted
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    first, padded = 0, False
    try:
        for cells in reader:
            padded = padded if first else any(cell != cell.strip() for cell in cells)
            if padded:
                source = "".join(body[first : reader.line_num])
                cells = [c if version > 1 and _is_quoted(c, source) else c.strip() for c in cells]
            if any(cell.strip() for cell in cells):
                yield f"{name}, line {start + first + 1}", cells
            first = reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {start + first + 1}: broken quoting ({error}); "
            'inside a quoted cell, write " as ""'
        ) from None


def _is_quoted(cell: str, source: str) -> bool:
    """Say whether a cell stood in quotes in its row's text, which `csv` does not report."""
    return '"' + cell.replace('"', '""') + '"' in source


def _tidy(
    result: Rows, columns: Sequence[str], delimiter: str, reading: ReadOptions, version: int
) -> None:
    """Undo what a spreadsheet does to whole columns: TRUE for true, and 0,5 for 0.5."""
    values, metrics = {}, list(filter(reading.is_metric, columns))
    for column in columns:
        cells = dict.fromkeys(row.cells[column].strip() for row in result.rows)
        if cells.keys() - {""} and cells.keys() <= {"TRUE", "FALSE", ""}:
            note = "read TRUE and FALSE in {!r} as true, false"
            result.rewrite(column, lambda cell: cell.strip().lower(), note)
        values[column] = [cell for cell in cells if cell.lower() not in UNDEFINED]
        if column in metrics:  # a failed row's NaN must not change how the others are read
            values[column] = [cell for cell in cells if re.search(r"\d", cell)]
    numeric = decimal_commas.numeric_columns(values)
    has_commas = any("," in cell for cells in numeric.values() for cell in cells)
    if reading.decimal is None and delimiter != "," and has_commas:
        if doubt := next(decimal_commas.doubts(values, delimiter, metrics, version), None):
            column, cell, reason = doubt
            place = next(row.place for row in result.rows if row.cells[column].strip() == cell)
            raise InputError(
                f'{place}: {reason.format(cell)}; set `decimal` to "," or "."'
                + reading.HOW.format("decimal")
                + reading.KEEP.format(column)
            )
    elif reading.decimal != ",":
        return
    for column, numbers in numeric.items():
        if any(decimal_commas.with_point(number) != number for number in numbers):
            note = "read {!r} as numbers with decimal commas"
            result.rewrite(column, decimal_commas.with_point, note)
