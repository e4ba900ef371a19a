"""Rows of trials as the bytes of a CSV, TSV, JSON Lines or Parquet file."""

import csv
import io
import json
import re
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from pathlib import Path

from ledger import InputError
from ledger.strictjson import Json

Rows = list[dict[str, Json]]
Encoder = Callable[[Rows, list[str]], bytes]  # it adds to the list what the user should know

# What a spreadsheet would run as a formula. A negative number is none.
_FORMULA = re.compile(r"[=+@\t\r]|-(?!(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\Z)")


def encoder_for(path: Path) -> Encoder:
    encoders: dict[str, Encoder] = {
        ".csv": partial(_delimited, ","),
        ".tsv": partial(_delimited, "\t"),
        ".jsonl": _json_lines,
        ".ndjson": _json_lines,
        ".parquet": _parquet,
    }
    if (encoder := encoders.get(path.suffix.lower())) is None:
        raise InputError(f"{path}: its ending names no format; use .csv, .tsv, .jsonl or .parquet")
    if encoder is _parquet and not find_spec("pyarrow"):
        raise InputError(
            f"{path}: Parquet needs pyarrow; run `pip install pyarrow`, or install ledger with its "
            "extra `all`"
        )
    return encoder


def _delimited(delimiter: str, rows: Rows, notes: list[str]) -> bytes:
    output, formulas = io.StringIO(), 0
    writer = csv.writer(output, delimiter=delimiter)
    for row in [*rows[0]], *([*row.values()] for row in rows):
        cells = [_text(value) for value in row]
        formulas += sum(marks := [bool(_FORMULA.match(cell)) for cell in cells])
        writer.writerow("'" * mark + cell for mark, cell in zip(marks, cells, strict=True))
    if formulas:
        notes.append(
            f"An apostrophe was put before text that a spreadsheet would run as a formula, in "
            f"{formulas:,} of the cells. JSON Lines and Parquet keep text exactly."
        )
    return output.getvalue().encode()


def _json_lines(rows: Rows, notes: list[str]) -> bytes:
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def _parquet(rows: Rows, notes: list[str]) -> bytes:
    import pyarrow
    import pyarrow.parquet

    output = io.BytesIO()
    table = pyarrow.table({key: _of_one_type([row[key] for row in rows]) for key in rows[0]})
    pyarrow.parquet.write_table(table, output)
    return output.getvalue()


def _of_one_type(values: list[Json]) -> list[Json]:
    """Return a column as booleans, integers or floats if no value changes by that, else as text."""
    present = [value for value in values if value is not None]
    kinds = set(map(type, present))
    if kinds <= {bool} or (kinds == {int} and max(map(abs, present)) < 2**63):
        return values
    exact = kinds <= {bool, int, float} and all(
        type(v) is float or abs(v) <= 2**53 for v in present
    )
    return [None if value is None else (float if exact else _text)(value) for value in values]


def _text(value: Json) -> str:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return "" if value is None else text
