"""The reader of Excel workbooks. A sheet's cells become text, as those of a CSV file are."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from ledger import InputError, LedgerError
from ledger.stages.inputs.compression import ZIP, require_bytes, require_cells
from ledger.stages.inputs.delimited import add_records, tidy
from ledger.stages.inputs.extras import require_extra
from ledger.stages.inputs.headers import TITLE_ROWS, find_header
from ledger.stages.inputs.rows import Layout, ReadOptions, Rows
from ledger.stages.inputs.text import choices

Grid = dict[int, list[str]]  # the rows that are not empty, by their number from 0


def is_workbook(content: bytes) -> bool:
    return content.startswith(ZIP) and b"xl/workbook.xml" in content


def workbook_rows(
    name: str, content: bytes, layout: Layout, reading: ReadOptions, version: int
) -> Rows:
    """Return the rows of the sheet that `layout` names, or of the only one that shows any."""
    grid, result = _chosen_sheet(name, content, layout.within), Rows(name)
    top = {n: [cell.strip() for cell in cells] for n, cells in grid.items() if n < TITLE_ROWS}
    blank = [number for number in range(TITLE_ROWS) if number not in top]
    start, _ = find_header(name, {"": top}, {"": blank}, layout)
    if min(grid) < start:
        result.notes.append(f"{name}: took row {start + 1} as the header, and skipped those above")
    records = ((f"{name}, row {n + 1}", cells) for n, cells in grid.items() if n >= start)
    add_records(result, records, layout, None, version)
    tidy(result, layout, ",", reading, version)
    return result


def _chosen_sheet(name: str, content: bytes, wanted: str | None) -> Grid:
    require_extra(name, "Excel", "openpyxl")
    import openpyxl

    def load(*, data_only: bool) -> Any:
        return openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)

    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:  # it reads no more than is stated
            size = sum(member.file_size for member in archive.infolist())
        require_bytes(name, size, content)
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and features that it leaves out
            closing(load(data_only=True)) as values,
            closing(load(data_only=False)) as formulas,
        ):
            title = _title(name, values.worksheets, wanted)
            return dict(_rows(name, values[title], formulas[title], content))
    except LedgerError:
        raise
    except Exception as error:  # openpyxl raises whatever its zip and XML readers do
        raise InputError(f"{name} cannot be read as a workbook ({error}); save it again") from None


def _title(name: str, sheets: list[Any], wanted: str | None) -> str:
    titles: list[str] = [sheet.title for sheet in sheets]
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs state them wrongly, which would drop rows
    if wanted is not None:
        if wanted not in titles:
            raise InputError(f"{name}: rows: there is no sheet {wanted!r}{choices(wanted, titles)}")
        return wanted
    used = [
        sheet.title
        for sheet in sheets
        if sheet.sheet_state == "visible"
        if any(
            v is not None
            for row in sheet.iter_rows(max_row=TITLE_ROWS, values_only=True)
            for v in row
        )
    ]
    if len(used) > 1:
        raise InputError(f"{name} has {len(used)} sheets; set `rows` to one{choices('', used)}")
    return (used or titles)[0]


def _rows(name: str, values: Any, formulas: Any, content: bytes) -> Iterator[tuple[int, list[str]]]:
    """Yield each row that is not empty. `values` and `formulas` are one sheet, read twice."""
    formulas.reset_dimensions()
    cells = size = 0
    for number, (row, typed) in enumerate(zip(values.rows, formulas.rows, strict=True)):
        cells += len(row) or 1
        require_cells(name, cells)
        texts = []
        for cell, source in zip(row, typed, strict=True):
            # A formula whose result is an empty text has the type "str".
            if source.data_type == "f" and cell.value is None and cell.data_type != "str":
                raise InputError(
                    f"{name}, cell {source.coordinate}: its formula has no saved result; "
                    "open the workbook in a spreadsheet program, and save it"
                )
            texts.append(_text(cell))
            if texts[-1]:  # a text that many cells share is stored once
                require_bytes(name, size := size + len(texts[-1]), content)
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            yield number, texts


def _text(cell: Any) -> str:
    match value := cell.value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case int() if re.fullmatch("00+", cell.number_format or ""):  # shown as 007
            return str(value).zfill(len(cell.number_format))
        case float():
            return f"{value:.15g}"  # the digits that Excel keeps
        case datetime.date() | datetime.time():
            return value.isoformat().removesuffix("T00:00:00")
    # Excel writes a control character, such as a carriage return, as _x000D_.
    return re.sub(r"_x(00[01][0-9A-Fa-f])_", lambda code: chr(int(code[1], 16)), str(value))
