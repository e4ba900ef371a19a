"""The reader of rows changes no value by guessing, and version 1 stays as it was released."""

import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger import InputError
from ledger.stages.inputs.rows import Layout, ReadOptions
from ledger.stages.inputs.tables import read_rows


def column(content, name="x", version=2, **settings):
    rows = read_rows("a.txt", content.encode(), Layout("id"), ReadOptions(**settings), version)
    return [row.cells[name] for row in rows.rows]


@pytest.mark.parametrize(
    ("content", "message", "released"),
    [
        ("id\tx\na\t1,1\nb\t1.414\n", "line 3: '1.414' is grouped", ["1.1", "1414"]),
        ("id;y;x\na;0,5;1.414\n", "line 2: '1.414' is grouped", ["1414"]),
        ("id;y;x\na;1.234,5;1.414\n", "line 2: '1.414' is grouped", ["1414"]),
        ("id;y;x\na;0,5;555 123\n", "line 2: '555 123' is grouped", ["555123"]),
        ("id\tx\na\t4\nb\t1,1\n", "line 3: the comma in '1,1' may", ["4", "1.1"]),
        ("id|x\na|1.414,2\n", "line 2: the comma in '1.414,2' may", ["1414.2"]),
        ("id;x;y\na;1,1;0.5\n", "line 2: the comma in '1,1' may", ["1.1"]),
    ],
)
def test_a_number_in_doubt_is_refused_with_its_fixes(content, message, released):
    with pytest.raises(InputError, match=f"{message}.*`decimal`.*'x' in `verbatim`"):
        column(content)
    typed = [row["x"] for row in csv.DictReader(io.StringIO(content), delimiter=content[2])]
    assert column(content, decimal=".") == column(content, verbatim=["x"]) == typed
    assert column(content, decimal=",") == column(content, version=1) == released


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("id;x\na;0,5\nb;1,414\nc;NA\n", ["0.5", "1.414", "NA"]),
        ("id;x;y\na;1,414;0,5\n", ["1.414"]),
        ("id;x\na;1.234,5\nb;1.414\n", ["1234.5", "1414"]),
        ("id;x;y\na;1\u00a0200;0,5\n", ["1200"]),
        ("id;x;day\na;0,5;01.02.2024\n", ["0.5"]),
        ("id\tx\na\t1.414\n", ["1.414"]),
        ('id,x\na,"1,1"\nb,1.414\n', ["1,1", "1.414"]),
    ],
)
def test_numbers_that_are_not_in_doubt_are_read(content, expected):
    assert column(content) == column(content, version=1) == expected


@pytest.mark.parametrize(
    ("content", "exact", "released"),
    [
        ('id,x\na,"1\r2"\n', "1\r2", "1\n2"),
        ('id,x\ra,"1\r2"\r', "1\r2", "1\n2"),
        ('id,x\r\na,"1\r2"\r\n', "1\r2", "1\n2"),
        ('id,x\na,"1\r\n2"\n', "1\r\n2", "1\n2"),
        ('id,x\r\na,"1\r\n2\n3"\r\n', "1\r\n2\n3", "1\n2\n3"),
        ('id,x \na," 1 ""2""\n"\n', ' 1 "2"\n', '1 "2"'),
        ('id,x,"y, z"\na, 1,\n', " 1", "1"),
    ],
)
def test_a_cell_survives_exactly(content, exact, released):
    assert (column(content), column(content, version=1)) == ([exact], [released])


def test_a_file_with_only_windows_line_endings_reads_as_its_original_unless_verbatim():
    content = 'id,x\r\na,"1\r\n2"\r\n'
    rows = read_rows("a.csv", content.encode(), Layout("id"), ReadOptions())
    assert (rows.rows[0].cells["x"], rows.notes) == ("1\n2", ["a.csv: read CRLF in 'x' as LF"])
    assert column(content, verbatim=["x"]) == ["1\r\n2"]


def test_the_header_of_a_joined_file_is_no_row_even_with_its_byte_order_mark():
    content = "\ufeffid,x\na,1\n\ufeffid,x\nb,2\n"
    assert (column(content), column(content, version=1)) == (["1", "2"], ["1", "x", "2"])


@given(
    st.lists(st.text('a ,;\t"\r\n\0\f\v\x1c\x85\u2028\u2029\ufeff'), min_size=1),
    st.sampled_from(",;\t"),
)
def test_whatever_the_csv_module_writes_comes_back(cells, delimiter):
    writer = csv.writer(
        content := io.StringIO(), delimiter=delimiter, lineterminator="\n", quoting=csv.QUOTE_ALL
    )
    writer.writerows([("id", "x"), *enumerate(cells)])
    assert column(content.getvalue()) == cells


def test_only_line_endings_end_an_unquoted_row():
    cell = "\ufeffa\0b\fc\vd\x1ce\x85f\u2028g"
    assert column(f"x,id\n{cell},1\n") == [cell]
