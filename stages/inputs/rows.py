"""Rows from CSV, TSV, JSON and JSON Lines.

Cells of a delimited file stay text, so that 007 and 1.10 survive. What is tidied is listed in
`notes`, and what could be read in two ways is refused.
"""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import ClassVar, Literal

from ledger import InputError, limits, strictjson
from ledger.stages.inputs.text import choices, decode
from ledger.stages.inputs.toml import TomlTable
from ledger.strictjson import Json

UNDEFINED = frozenset({"", "na", "n/a", "#n/a", "<na>", "null", "none"})  # in lower case

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 50  # how far down the header may stand
_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)
_GROUPED = r"[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3})+"
_COMMA_NUMBER = re.compile(rf"[-+]?(?:\d+|{_GROUPED})(?:,\d+)?(?:[eE][-+]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


class ReadOptions(TomlTable):
    """What to do where a file does not speak for itself."""

    HOW: ClassVar[str] = ""  # ends a message that asks for the setting `{}`

    encoding: str | None = None
    """The text encoding, such as "cp1252", if it is not UTF-8 or UTF-16."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark, if the numbers leave it in doubt."""
    verbatim: list[str] = []
    """Columns to leave exactly as they are typed."""


@dataclass(frozen=True)
class Row:
    place: str
    cells: dict[str, Json]


@dataclass
class Rows:
    name: str
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(column for row in self.rows for column in row.cells))

    def name_column(self, wanted: str, *, required: bool = True) -> None:
        """Give the column that `wanted` means, whatever its case and spacing, exactly that name."""
        for row in self.rows:
            if wanted not in row.cells:
                alike = [column for column in row.cells if fold(column) == fold(wanted)]
                if len(alike) > 1:
                    raise InputError(f"{row.place}: {wanted!r} could mean any of {alike}")
                if alike:
                    row.cells[wanted] = row.cells.pop(alike[0])
        if required and wanted not in self.columns:
            raise InputError(f"{self.name} has no column {wanted!r}{choices(wanted, self.columns)}")


def fold(column: str) -> str:
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


def cell_named(cells: dict[str, Json], wanted: str) -> str | None:
    """The one column that `wanted` means, whatever its case and spacing."""
    alike = [wanted] if wanted in cells else [name for name in cells if fold(name) == fold(wanted)]
    return alike[0] if len(alike) == 1 else None


def read_rows(name: str, content: bytes, key: str, reading: ReadOptions) -> Rows:
    """The rows of a file that has a column `key`, which also shows where the header is."""
    remedy = ', or give its encoding, such as "cp1252"' + reading.HOW.format("encoding")
    text = decode(name, content, reading.encoding, remedy)
    suffix = PurePath(name).suffix.lower()
    looks_json = text.lstrip().startswith(("{", "["))
    if suffix in (".json", ".jsonl", ".ndjson") or (looks_json and suffix not in (".csv", ".tsv")):
        rows = Rows(name, list(_json_rows(name, text, key)))
    else:
        rows = _delimited(name, text, key, reading)
    if not rows.rows:
        raise InputError(f"{name} has no rows")
    rows.name_column(key)
    return rows


def _json_rows(name: str, text: str, key: str) -> Iterator[Row]:
    values = list(_json_values(name, text))
    if len(values) == 1:
        whole = values[0][1]
        if isinstance(whole, dict) and fold(key) not in map(fold, whole):
            lists = [part for part in whole.values() if isinstance(part, list)]
            whole = lists[0] if len(lists) == 1 else whole  # {"items": [...]}
        if isinstance(whole, list):
            values = [(f"{name}, row {number}", row) for number, row in enumerate(whole, 1)]
    for place, value in values:
        if not isinstance(value, dict):
            raise InputError(f"{place}: expected a JSON object, found {value!r:.60}")
        cells = {column: strictjson.plain(v, f"{place}: {column}") for column, v in value.items()}
        yield Row(place, strictjson.plain(cells, place))


def _json_values(name: str, text: str) -> Iterator[tuple[str, Json]]:
    decoder, next_value = json.JSONDecoder(object_pairs_hook=_without_repeats), re.compile(r"\S")
    position, line = 0, 1
    while start := next_value.search(text, position):
        line += text.count("\n", position, start.start())
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise InputError(
                f"{name}, line {error.lineno}: not valid JSON: {error.msg} (column {error.colno})"
            ) from None
        except (ValueError, RecursionError) as error:
            raise InputError(f"{name}, line {line}: {error}") from None
        yield f"{name}, line {line}", value
        line += text.count("\n", start.start(), position)


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if repeated := _first_repeat([key for key, _ in pairs]):
        raise ValueError(f"the key {repeated!r} appears twice in one object")
    return dict(pairs)


def _first_repeat(names: Sequence[str]) -> str | None:
    if len(set(names)) == len(names):
        return None
    return next(name for index, name in enumerate(names) if name in names[:index])


def _delimited(name: str, text: str, key: str, reading: ReadOptions) -> Rows:
    result, lines = Rows(name), text.split("\n")
    start, delimiter = _find_header(name, lines, key)
    if any(line.strip(f'{delimiter} "') for line in lines[:start]):
        result.notes.append(f"{name}: took line {start + 1} as the header, and skipped those above")
    (_, header), *records = _records(name, lines, start, delimiter)
    columns = [" ".join(cell.split()) for cell in header]
    if repeated := _first_repeat([column for column in columns if column]):
        raise InputError(f"{name}, line {start + 1}: the column {repeated!r} appears twice")
    key_column = next((column for column in columns if column and fold(column) == fold(key)), None)
    if key_column is None:
        raise InputError(f"{name} has no column {key!r}{choices(key, filter(None, columns))}")
    named = max(index for index, column in enumerate(columns) if column) + 1
    padded = any(cell != cell.strip() for cell in header)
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
        cells = [cell.strip() for cell in cells] if padded else cells
        row = zip(columns, cells, strict=False)
        result.rows.append(Row(place, {column: cell for column, cell in row if column}))
    if "" in columns[:named]:
        result.notes.append(f"{name}: left out column {columns.index('') + 1}, which has no name")
    if result.rows and _SUMMARY_ROW.fullmatch(result.rows[-1].cells[key_column].strip()):
        _refuse_summary(result.rows[-1], key_column)
    kept = {fold(column) for column in (key, *reading.verbatim)}
    _tidy(result, [c for c in columns if c and fold(c) not in kept], delimiter, reading)
    return result


def _refuse_summary(row: Row, key_column: str) -> None:
    """A real row may be called "sum". A spreadsheet's footer has nothing but numbers beside it."""
    others = (cell for column, cell in row.cells.items() if column != key_column)
    if all(re.fullmatch(r"[-+\d.,% ]*", cell) for cell in others):
        raise InputError(
            f"{row.place}: {row.cells[key_column]!r} looks like a summary of the rows above; "
            "remove it, or move it up if it is a real row"
        )


def _find_header(name: str, lines: Sequence[str], key: str) -> tuple[int, str]:
    """The line of the first row that has `key` as a cell, and the delimiter that shows it."""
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
    gap = max((n for n in range(start) if not lines[n].strip(f'{delimiter} "')), default=-1)
    for number, cells in tops[delimiter].items():
        if gap < number < start and sum(map(bool, cells)) >= max(width, 2):
            raise InputError(
                f"{name}, line {number + 1} has no column {key!r}{choices(key, cells)} "
                f"(if the header is line {start + 1}, put an empty line above it)"
            )
    return start, delimiter


def _top_rows(lines: Sequence[str], delimiter: str) -> dict[int, list[str]]:
    """The first rows that are not empty, by the line on which each starts."""
    reader = csv.reader(
        (f"{line}\n" for line in lines[:_TITLE_ROWS]), delimiter=delimiter, skipinitialspace=True
    )
    rows, start = {}, 0
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            rows[start] = stripped
        start = reader.line_num
    return rows


def _records(
    name: str, lines: Sequence[str], start: int, delimiter: str
) -> Iterator[tuple[str, list[str]]]:
    reader = csv.reader(
        io.StringIO("\n".join(lines[start:])),
        delimiter=delimiter,
        skipinitialspace=f"{delimiter} " in delimiter + lines[start],
        strict=True,
    )
    while True:
        place = f"{name}, line {start + reader.line_num + 1}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            raise InputError(
                f'{place}: broken quoting ({error}); inside a quoted cell, write " as ""'
            ) from None
        if any(cell.strip() for cell in cells):
            yield place, cells


def _tidy(result: Rows, columns: Collection[str], delimiter: str, reading: ReadOptions) -> None:
    """Undo what a spreadsheet does to whole columns: TRUE for true, and 0,5 for 0.5."""
    values = {
        column: {cell for row in result.rows if (cell := row.cells[column].strip())}
        for column in columns
    }
    for column in columns:
        if values[column] and values[column] <= {"TRUE", "FALSE"}:
            result.notes.append(f"{result.name}: read TRUE and FALSE in {column!r} as true, false")
            for row in result.rows:
                row.cells[column] = row.cells[column].strip().lower()
    values = {c: {cell for cell in values[c] if cell.lower() not in UNDEFINED} for c in columns}
    numeric = [c for c in columns if all(map(_COMMA_NUMBER.fullmatch, values[c]))]
    with_comma = {cell for column in numeric for cell in values[column] if "," in cell}
    if reading.decimal == "." or (reading.decimal is None and (delimiter == "," or not with_comma)):
        return
    if reading.decimal is None and all(map(_THOUSANDS_OR_DECIMAL.fullmatch, with_comma)):
        place, cell = next(
            (r.place, r.cells[c]) for r in result.rows for c in numeric if "," in r.cells[c]
        )
        raise InputError(
            f"{place}: the comma in {cell!r} may mark decimals or thousands; "
            'give the decimal mark as "," or "."' + reading.HOW.format("decimal")
        )
    for column in numeric:
        plain = {cell: re.sub(r"[.\s]", "", cell).replace(",", ".") for cell in values[column]}
        if any(cell != number for cell, number in plain.items()):
            result.notes.append(f"{result.name}: read {column!r} as numbers with decimal commas")
            for row in result.rows:
                row.cells[column] = plain.get(cell := row.cells[column].strip(), cell)
