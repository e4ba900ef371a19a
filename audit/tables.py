"""Tables as values, independent of any output format, and the formatting of their cells."""

import re
from collections.abc import Sequence

from msgspec import Struct, field

Cell = str | int | float | None  # None is "not defined" or "not run", which is never shown as 0

# C0 and C1 controls but tab and newline, overrides of text direction, and lone surrogates.
CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


class TrialSelection(Struct, frozen=True, omit_defaults=True):
    """A selection of planned trials. A field that is left out does not narrow it."""

    stage: str | None = None  # by default the one that was analysed
    levels: dict[str, list[str]] = {}  # of each factor, as `text_of` spells them
    items: list[str] | None = None
    repeats: list[int] | None = None
    manifest: str | None = None  # of the version that plans them, by default the latest


Row = tuple[list[Cell], list[TrialSelection]]


class Table(Struct, frozen=True):
    name: str
    title: str
    columns: list[str]
    rows: list[list[Cell]]
    note: str = ""
    detail: bool = False  # too long for a summary: shown in reports and on request
    # For each row, the trials from which its numbers come.
    provenance: list[list[TrialSelection]] = field(default=[], name="behind")

    @classmethod
    def of(
        cls,
        name: str,
        title: str,
        columns: list[str],
        rows: Sequence[Row],
        note: str = "",
        *,
        detail: bool = False,
    ) -> "Table":
        """Build a table from rows that come with their trials, so that the two stay in step."""
        cells, provenance = [row[0] for row in rows], [row[1] for row in rows]
        return cls(name, title, columns, cells, note, detail, provenance)

    def numeric(self, column: int) -> bool:
        return bool(self.rows) and not any(isinstance(row[column], str) for row in self.rows)

    def is_prose(self, column: int, longest: int = 44) -> bool:
        """Say whether a column's cells are long enough to need wrapping."""
        return any(len(text_of_cell(row[column])) > longest for row in self.rows)


class Section(Struct, frozen=True):
    """A titled list of sentences."""

    title: str
    lines: list[str]


def number(value: float | None) -> str:
    """Format with three decimals, or three significant digits if those would hide the value."""
    if value is None:
        return "n/a"
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.3f}" if value == 0 or 0.001 <= abs(value) < 1e9 else f"{value:.2e}"


def printable(text: str, encoding: str = "utf-8") -> str:
    escaped = CONTROLS.sub(lambda match: ascii(match[0])[1:-1], text)
    return escaped.encode(encoding, "backslashreplace").decode(encoding)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")


def unwrapped(text: str) -> str:
    """Return the text with each run of white space as a space, so that it starts no new block."""
    return " ".join(printable(text.replace("\r\n", "\n")).split())


def text_of_cell(cell: Cell) -> str:
    return cell if isinstance(cell, str) else number(cell)


def interval(low: float | None, high: float | None) -> str:
    if low is None:
        return "n/a" if high is None else f"[at most {number(high)}]"
    return f"[at least {number(low)}]" if high is None else f"[{number(low)}, {number(high)}]"


def estimate(value: float | None, low: float | None, high: float | None) -> str:
    """Format a value with its interval, if it has one."""
    return number(value) + ("" if low is high is None else f" {interval(low, high)}")


def count(amount: int, noun: str, plural: str | None = None) -> str:
    return f"{amount:,} {noun if amount == 1 else plural or noun + 's'}"
