"""Numbers written as 0,5 or 1.234,5, and the files in which they could mean something else."""

import re
from collections.abc import Collection, Iterator, Mapping

Values = Mapping[str, Collection[str]]  # the distinct values of each column, from the top down

_GROUPED = r"[1-9]\d{0,2}(?:[. \u00a0\u202f]\d{3})+"
_WITH_COMMA = re.compile(rf"[-+]?(?:\d+|{_GROUPED})(?:,\d+)?(?:[eE][-+]?\d+)?")
_WITH_POINT = re.compile(r"[-+]?\d*\.?\d+(?:[eE][-+]?\d+)?")
_THOUSANDS_OR_DECIMAL = re.compile(r"[-+]?[1-9]\d{0,2},\d{3}")


def numeric_columns(values: Values) -> Values:
    """Return the columns in which every value is a number, if the comma is the decimal mark."""
    return {c: cells for c, cells in values.items() if all(map(_WITH_COMMA.fullmatch, cells))}


def with_point(cell: str) -> str:
    """Return 1234.5 for 1.234,5. What is no number, such as NA, only loses its padding."""
    cell = cell.strip()
    return re.sub(r"[.\s]", "", cell).replace(",", ".") if _WITH_COMMA.fullmatch(cell) else cell


def doubts(
    values: Values, delimiter: str, metrics: Collection[str], version: int
) -> Iterator[tuple[str, str, str]]:
    """Yield the column, the value and the reason wherever a decimal comma would be a guess."""
    numeric = numeric_columns(values)
    commas = [(column, cell) for column, cells in numeric.items() for cell in cells if "," in cell]
    decisive = {column for column, cell in commas if not _THOUSANDS_OR_DECIMAL.fullmatch(cell)}
    if not decisive:
        yield *commas[0], "the comma in {!r} may mark decimals or thousands"
    if version == 1:
        return
    for column, cells in numeric.items():
        # A no-break space is not in doubt, since it has no other use between digits.
        grouped = [cell for cell in cells if "." in cell or " " in cell]
        # Only a value like 1.234,5 in the same column shows that 1.414 is a whole number.
        if grouped and not any("," in cell for cell in grouped):
            yield column, grouped[0], "{!r} is grouped in thousands only if commas mark decimals"
    # A metric cannot be a pair. Otherwise the evidence is the semicolon, which spreadsheets write
    # where the comma marks decimals, unless another column has decimal points.
    others = (cells for column, cells in values.items() if column not in numeric)
    points = any(all(map(_WITH_POINT.fullmatch, cells)) for cells in others)
    if decisive.isdisjoint(metrics) and (delimiter != ";" or points):
        yield *commas[0], "the comma in {!r} may mark decimals or separate two numbers"
