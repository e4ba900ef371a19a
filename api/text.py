"""Tables and lists as plain text. Text from users and models never acts as a control sequence."""

import shutil
import sys
import textwrap
from collections.abc import Iterable

from ledger.audit.tables import Section, Table, one_line, text_of_cell


def render(parts: Iterable[Table | Section]) -> str:
    """Return the parts one below the other, with an empty line above each title."""
    lines = []
    for part in parts:
        lines += [f"\n{one_line(part.title)}"] * bool(part.title)
        if isinstance(part, Table):
            lines += _rows(part) + [wrap(part.note, "  ")] * bool(part.note)
        else:
            lines += [wrap(line, "  - ") for line in part.lines]
    return "\n".join(lines)


def wrap(text: str, first: str = "") -> str:
    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else 100
    wrapper = textwrap.TextWrapper(
        width, first, " " * len(first), break_long_words=False, break_on_hyphens=False
    )
    return wrapper.fill(one_line(text))


def _rows(table: Table) -> list[str]:
    from rich.cells import cell_len

    rows = [[one_line(text_of_cell(cell)) for cell in row] for row in table.rows]
    rows.insert(0, list(map(one_line, table.columns)))
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    numeric = [table.numeric(index) for index in range(len(widths))]
    lines = []
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = zip(row, gaps, numeric, strict=True)
        lines.append("  " + "  ".join(g + c if right else c + g for c, g, right in cells).rstrip())
    return lines
