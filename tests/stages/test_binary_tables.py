"""Items in Parquet files and Excel workbooks."""

import datetime
import decimal
import gzip
import io
import zipfile
from unittest import mock

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from ledger import InputError, LimitError, raise_limits
from ledger.stages.inputs.rows import Layout, ReadOptions
from ledger.stages.inputs.tables import read_rows
from tests.tables import parquet, workbook


def read(content, **layout):
    rows = read_rows("a", content, Layout("id", needs_key=False, **layout), ReadOptions())
    return [row.cells for row in rows.rows]


@pytest.mark.parametrize(
    ("stored", "value"),
    [
        ("007", "007"),
        (3, 3),
        (2**60, str(2**60)),
        (float("nan"), None),
        (b"caf\xc3\xa9", "café"),
        (["a", "b"], ["a", "b"]),
        ({"text": ["a"], "start": [1]}, {"text": ["a"], "start": [1]}),
        (datetime.date(2024, 1, 31), "2024-01-31"),
        (decimal.Decimal("1.10"), "1.10"),
        ({"bytes": None, "path": "p.png"}, "p.png"),
        (b"\x00\xff", "a.files/1-1.bin"),
    ],
)
def test_parquet_values_become_json(stored, value):
    assert read(parquet([{"x": stored}])) == [{"x": value}]


def test_parquet_is_read_across_row_groups_and_through_gzip():
    rows = [{"q": f"q{n}", "chat": [{"role": "user", "content": str(n)}]} for n in range(7)]
    assert read(gzip.compress(parquet(rows, row_group_size=2))) == rows


@pytest.mark.parametrize(
    ("typed", "text"),
    [
        ("007", "007"),
        (3.0, "3"),
        (0.1 + 0.2, "0.3"),
        (True, "true"),
        (None, ""),
        (datetime.datetime(2024, 1, 31), "2024-01-31"),
        (datetime.datetime(2024, 1, 31, 9, 30), "2024-01-31T09:30:00"),
        ("a_x000D_\nb", "a\r\nb"),
    ],
)
def test_a_workbook_s_cells_become_text(typed, text):
    sheet = [["My items"], [], ["q", "x"], ["a", typed]]
    assert read(workbook(Items=sheet, Empty=[])) == [{"q": "a", "x": text}]


def test_a_number_keeps_the_zeros_that_its_format_shows():
    book = openpyxl.load_workbook(io.BytesIO(workbook(Items=[["id"], [7]])))
    book.active["A2"].number_format = "000"
    book.save(saved := io.BytesIO())
    assert read(saved.getvalue()) == [{"id": "007"}]


def test_rows_names_the_sheet_and_columns_the_cells():
    content = workbook(Dev=[["x", 1]], Test=[["y", 2]])
    assert read(content, within="Test", columns=["q", "n"]) == [{"q": "y", "n": "2"}]


def test_a_qualtrics_workbook_loses_its_row_of_labels():
    sheet = [["ResponseId", "Q1"], ["Response ID", "How clear was it?"], ["R_1", 4]]
    assert read(workbook(Sheet0=sheet)) == [{"ResponseId": "R_1", "Q1": "4"}]


@pytest.mark.parametrize(
    ("content", "layout", "message"),
    [
        (workbook(A=[["q"]], B=[["q"]]), {}, "a has 2 sheets; set `rows` to one; expected one of"),
        (workbook(Test=[["q"]]), {"within": "test"}, "no sheet 'test'; did you mean 'Test'?"),
        (workbook(A=[["q"], ["=1+1"]]), {}, "a, cell A2: its formula has no saved result"),
        (workbook(A=[]), {}, "a is empty"),
        (workbook(A=[["q"], ["x"]])[:-30], {}, "a cannot be read as a workbook"),
        (b"PAR1 damaged PAR1", {}, "a cannot be read as Parquet"),
        (parquet([{"q": 1}]), {"columns": ["x"]}, "a names its own columns; leave out `columns`"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_read_is_refused_with_its_place(content, layout, message):
    with pytest.raises(InputError) as refusal:
        read(content, **layout)
    assert message in str(refusal.value)


@pytest.mark.parametrize("content", [parquet([{"q": 1}]), workbook(A=[["q"]])], ids=["pq", "xlsx"])
def test_without_the_extra_the_error_names_the_command(content):
    with (
        mock.patch.dict("sys.modules", pyarrow=None, openpyxl=None),
        pytest.raises(InputError, match=r"run `pip install 'prereg-ledger\[all\]'`"),
    ):
        read(content)


@pytest.mark.parametrize("nested", [False, True])
def test_a_text_that_parquet_stores_once_counts_each_time_that_it_is_used(nested):
    texts = pyarrow.DictionaryArray.from_arrays([0] * 100_000, ["a" * 100_000])
    column = pyarrow.ListArray.from_arrays([0, len(texts)], texts) if nested else texts
    pyarrow.parquet.write_table(
        pyarrow.table({"q": column}), bomb := io.BytesIO(), store_schema=False
    )
    with pytest.raises(InputError, match="a expands to more than 536,870,912 bytes"):
        read(bomb.getvalue())


def test_a_workbook_that_expands_too_far_is_refused_unless_the_limit_is_raised():
    bomb = io.BytesIO(workbook(A=[["q"], ["x"]]))
    with zipfile.ZipFile(bomb, "a", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("padding", b" " * (65 << 20))
    with pytest.raises(LimitError, match="raise the limit 'table-bytes'"):
        read(bomb.getvalue())
    with raise_limits({"table-bytes": 66 << 20}):
        assert read(bomb.getvalue()) == [{"q": "x"}]


@pytest.mark.parametrize(
    "content", [parquet([{"q": 1}] * 9), workbook(A=[["q"]] * 9)], ids=["pq", "xlsx"]
)
def test_too_many_cells_are_refused(content):
    with raise_limits({"table-cells": 8}), pytest.raises(LimitError, match="more than 8 "):
        read(content)
