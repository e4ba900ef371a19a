"""Parsers for single cells of a results file. Each raises ValueError for a bad cell."""

import re
from collections.abc import Sequence

from ledger.runners.metric_limits import metric_fault, spelling
from ledger.stages.inputs.json_text import bounded_integer
from ledger.stages.inputs.rows import UNDEFINED
from ledger.stages.inputs.text import choices, with_newlines
from ledger.stages.inputs.toml import Scalar, text_of
from ledger.strictjson import Json

_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?", re.ASCII)
_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_NOT_FINITE = re.compile(r"[-+]?(?:nan|inf|infinity|∞)")
_WHOLE = re.compile(r"([-+]?)(\d++)(\.0*)?")


class UnusableNumberError(ValueError):
    """A cell holds a number, but not one that a metric can be."""


def is_undefined(cell: Json) -> bool:
    return cell is None or (isinstance(cell, str) and cell.strip().lower() in UNDEFINED)


def metric(cell: Json, decimal: str | None = None) -> bool | int | float | None:
    """Return the number or boolean in a cell, or None if it is undefined."""
    if is_undefined(cell):
        return None
    value = _number(cell, decimal) if isinstance(cell, str) else cell
    if not isinstance(value, int | float):
        raise ValueError(f"expected a number, true or false, found {cell!r:.60}")
    if fault := metric_fault(value):
        raise UnusableNumberError(f"{spelling(cell)} {fault}")
    return value


def _number(cell: str, decimal: str | None) -> bool | int | float:
    text = cell.strip().lower().replace("\u2212", "-")
    if text in ("true", "false"):
        return text == "true"
    if decimal == "." and _THOUSANDS.fullmatch(text):
        text = text.replace(",", "")
    if decimal == "," and "." not in text:
        text = text.replace(",", ".")
    if _NUMBER.fullmatch(text):
        if not (whole := _WHOLE.fullmatch(text)):
            return float(text)
        integer = bounded_integer(whole[1] + (whole[2].lstrip("0") or "0"))
        # 3.0 is a float, but a point does not excuse rounding a whole number.
        return float(text) if whole[3] and float(text) == integer else integer
    if text.endswith("%"):
        remedy = "write a percentage as a plain number, on the scale of the design"
    elif re.fullmatch(r"[-+]?[\d.]+,[\d.,]+", text):
        remedy = "give the decimal mark with --decimal"
    else:
        remedy = "leave the cell empty if the metric is undefined"
    kind = UnusableNumberError if _NOT_FINITE.fullmatch(text) else ValueError
    raise kind(f"expected a number, true or false, found {cell!r:.60}; {remedy}")


def level(factor: str, levels: Sequence[Scalar], cell: Json) -> str:
    """Return the design's spelling of a level. Text must match exactly, and 0.70 matches 0.7."""
    spellings = [text_of(known) for known in levels]
    text = text_of(cell)
    for written in text, with_newlines(text):
        if written in spellings:
            return written
    try:
        value = metric(cell)
    except ValueError:
        value = None
    for known in levels:
        if known == value and isinstance(known, bool) == isinstance(value, bool):
            return text_of(known)
    raise ValueError(f"{factor} has no level {text!r:.60}{choices(text, spellings)}")


def whole_number(cell: Json) -> int | None:
    found = re.fullmatch(r"(\d{1,9})(?:\.0*)?", text_of(cell), re.ASCII)
    return int(found[1]) if found else None


def error_text(cell: Json) -> str | None:
    """Return the error in a cell, or None for "no error", which may be false, 0 or NaN."""
    if not cell or is_undefined(cell):
        return None
    text = text_of(cell)
    if text.lower() in ("false", "nan", "no", "{}", "[]") or whole_number(cell) == 0:
        return None
    if _NUMBER.fullmatch(text) and whole_number(cell) is None:
        raise ValueError(
            f"error: {text:.60} looks like a measurement, and would fail the trial; "
            "rename the column, or name it in protocol.columns"
        )
    return text
