"""The reader of CSV and TSV, and of any other grid of text with a header."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Sequence

from ledger import InputError, limits
from ledger.stages.inputs import decimal_commas
from ledger.stages.inputs.headers import TITLE_ROWS, drop_survey_headers, find_header
from ledger.stages.inputs.rows import UNDEFINED, Layout, ReadOptions, Row, Rows, fold
from ledger.stages.inputs.text import choices

_DELIMITERS = ",;\t|"
_SUMMARY_ROW = re.compile(r"(grand )?totals?:?|sum|average|mean", re.IGNORECASE)


def delimited_rows(
    name: str, text: str, layout: Layout, reading: ReadOptions, version: int
) -> Rows:
    # Unlike str.splitlines, this does not break lines at form feeds or at U+2028.
    result, lines = Rows(name), io.StringIO(text, newline="").readlines()
    csv.field_size_limit(limits.BLOB_BYTES)
    order = "\t" + _DELIMITERS if name.lower().endswith((".tsv", ".tsv.gz")) else _DELIMITERS
    tops = {delimiter: _top_rows(lines, delimiter) for delimiter in order}
    blank = {
        d: [n for n, line in enumerate(lines[:TITLE_ROWS]) if _is_blank(line, d)] for d in order
    }
    start, delimiter = find_header(name, tops, blank, layout)
    if not all(_is_blank(line, delimiter) for line in lines[:start]):
        result.notes.append(f"{name}: took line {start + 1} as the header, and skipped those above")
    records = _records(name, lines, start, delimiter, version, headed=not layout.columns)
    add_records(result, list(records), layout, delimiter, version)
    # Saving on Windows turns every newline into CRLF, in cells too. A bare one shows it did not.
    if text.count("\n") == text.count("\r\n"):
        for column in _changeable(result, reading):
            result.rewrite(column, lambda c: c.replace("\r\n", "\n"), "read CRLF in {!r} as LF")
    tidy(result, layout, delimiter, reading, version)
    return result


def add_records(
    result: Rows,
    records: Iterable[tuple[str, list[str]]],
    layout: Layout,
    delimiter: str | None,
    version: int,
) -> None:
    """Add a row for each place and its cells. The first is the header, unless `layout` has it.

    A sheet has no `delimiter`, and its rows may stop short.
    """
    name, key, records = result.name, layout.key, iter(records)
    place, header = (name, list(layout.columns)) if layout.columns else next(records)
    columns = [" ".join(cell.split()) for cell in header]
    if repeated := next((c for n, c in enumerate(columns) if c and c in columns[:n]), None):
        hint = "" if layout.needs_key else "; if the file has no header, set `columns`"
        raise InputError(f"{place}: the column {repeated!r} appears twice{hint}")
    key_column = next((column for column in columns if column and fold(column) == fold(key)), None)
    if key_column is None and layout.needs_key:
        raise InputError(f"{name} has no column {key!r}{choices(key, filter(None, columns))}")
    named = max(index for index, column in enumerate(columns) if column) + 1
    for place, cells in records:
        if delimiter is None:
            cells = cells + [""] * (len(columns) - len(cells))
        spelled = [" ".join(cell.split()) for cell in cells]
        if layout.columns and list(map(fold, spelled[:named])) == list(map(fold, columns)):
            result.notes.append(f"{place}: skipped a header that repeats `columns`")
        elif spelled == columns:
            result.notes.append(f"{place}: skipped a second copy of the header")
        elif len(cells) < named or any(cell.strip() for cell in cells[named:]):
            remedy = _remedy(len(cells) < named, delimiter, layout)
            raise InputError(f"{place}: expected {named} cells, found {len(cells)}; {remedy}")
        else:
            row = zip(columns, cells, strict=False)
            result.rows.append(Row(place, {column: cell for column, cell in row if column}))
    filled = [sum(map(bool, row.cells.values())) for row in result.rows[:TITLE_ROWS]]
    if layout.columns and filled[1:] and filled[0] == 1 < max(filled):
        result.notes.append(f"{result.rows[0].place}: read as an item, though it may be a title")
    if version > 2:
        drop_survey_headers(result)
    if "" in columns[:named]:
        result.notes.append(f"{name}: left out column {columns.index('') + 1}, which has no name")
    label = key_column or next(filter(None, columns))
    if result.rows and _SUMMARY_ROW.fullmatch(result.rows[-1].cells[label].strip()):
        _refuse_summary(result.rows[-1], label)


def _remedy(too_few: bool, delimiter: str | None, layout: Layout) -> str:
    if layout.columns:
        return "`columns` must name every cell of a row"
    if delimiter is None:
        return "give each column a name in the header"
    if too_few:
        return f"an empty cell still needs its {delimiter!r}"
    return f"a cell that holds {delimiter!r} needs double quotes around it"


def _changeable(result: Rows, reading: ReadOptions) -> list[str]:
    verbatim = set(map(fold, reading.verbatim))
    return [column for column in result.columns if fold(column) not in verbatim]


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


def _top_rows(lines: Sequence[str], delimiter: str) -> dict[int, list[str]]:
    """Return the first rows that are not empty, by the line on which each starts."""
    reader = csv.reader(lines[:TITLE_ROWS], delimiter=delimiter, skipinitialspace=True)
    rows, start = {}, 0
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            rows[start] = stripped
        start = reader.line_num
    return rows


def _records(
    name: str, lines: Sequence[str], start: int, delimiter: str, version: int, *, headed: bool
) -> Iterator[tuple[str, list[str]]]:
    """Yield the place and the cells of the header, and of each row below it that is not empty.

    If the header's names have spaces around them, so do the cells, and those are dropped.
    """
    header = lines[start] if headed or _is_spaced(lines[start:], delimiter) else ""
    unquoted = header if version == 1 else re.sub(r'"[^"]*"', "name", header)
    body = lines[start:]
    if (
        version > 1 and headed
    ):  # files that were joined each bring their header and their byte order mark
        body = [header if line == f"\ufeff{header}" else line for line in body]
    spaced = f"{delimiter} " in delimiter + unquoted
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=spaced, strict=True)
    first, padded = 0, False
    try:
        for cells in reader:
            padded = padded if first or not headed else any(cell != cell.strip() for cell in cells)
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


def _is_spaced(lines: Sequence[str], delimiter: str) -> bool:
    """Say whether a space follows every delimiter, which no header is there to show."""
    return all(line.count(delimiter) == line.count(f"{delimiter} ") for line in lines)


def _is_quoted(cell: str, source: str) -> bool:
    """Say whether a cell stood in quotes in its row's text, which `csv` does not report."""
    return '"' + cell.replace('"', '""') + '"' in source


def tidy(result: Rows, layout: Layout, delimiter: str, reading: ReadOptions, version: int) -> None:
    """Undo what a spreadsheet does to whole columns: TRUE for true, and 0,5 for 0.5."""
    columns = [c for c in _changeable(result, reading) if fold(c) != fold(layout.key)]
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
