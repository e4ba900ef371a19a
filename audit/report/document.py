"""The blocks that a report is made of. All their text is plain: each renderer escapes it."""

from dataclasses import dataclass

from ledger.audit.figures import Figure
from ledger.audit.tables import Table, printable, text_of_cell


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2  # the title is 1


@dataclass(frozen=True)
class Paragraph:
    text: str


@dataclass(frozen=True)
class Bullets:
    lines: list[str]


@dataclass(frozen=True)
class Verbatim:
    text: str
    diff: bool = False

    @property
    def lines(self) -> list[str]:
        return printable(self.text.replace("\r\n", "\n")).removesuffix("\n").split("\n")


Block = Heading | Paragraph | Bullets | Verbatim | Table | Figure


@dataclass(frozen=True)
class Document:
    stage: str
    title: str
    blocks: list[Block]


def one_line(text: str) -> str:
    """Return the text on one line, since a line break could start a new block."""
    return " ".join(printable(text.replace("\r\n", "\n")).split())


def is_prose(table: Table, column: int, longest: int = 44) -> bool:
    """Say whether a column's cells are long enough to need wrapping."""
    return any(len(text_of_cell(row[column])) > longest for row in table.rows)
