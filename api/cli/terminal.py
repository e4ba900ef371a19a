"""Writing to a terminal. Text from users, models and programs never acts as a control sequence."""

import shutil
import sys
import textwrap
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from ledger.audit.tables import CONTROLS, Table, text_of_cell
from ledger.audit.tables import one_line as one_line
from ledger.audit.tables import printable as printable

if TYPE_CHECKING:
    from ledger.audit.analysis.accounting import Account
    from ledger.audit.analysis.stage import Analysis


def say(text: str = "") -> None:
    """A result, on standard output."""
    print(printable(text, sys.stdout.encoding))


def note(text: str) -> None:
    """Progress or a warning, on standard error."""
    sys.stderr.write(f"{printable(text)}\n")  # in one piece, since threads share it


def emit(text: str) -> None:
    """Exact bytes, such as a signed note, whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def as_json(value: object, indent: int = 0) -> str:
    text = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def say_json(value: object) -> None:
    emit(as_json(value, indent=2) + "\n")


def say_wrapped(text: str, first: str = "") -> None:
    width = min(shutil.get_terminal_size().columns, 100) if sys.stdout.isatty() else 100
    wrapper = textwrap.TextWrapper(
        width, first, " " * len(first), break_long_words=False, break_on_hyphens=False
    )
    say(wrapper.fill(one_line(text)))


def say_list(title: str, lines: Iterable[str]) -> None:
    if lines := list(lines):
        say(f"\n{title}")
        for line in lines:
            say_wrapped(line, "  - ")


def say_table(table: Table) -> None:
    from rich.cells import cell_len

    rows = [[one_line(text_of_cell(cell)) for cell in row] for row in table.rows]
    rows.insert(0, [one_line(column) for column in table.columns])
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    numeric = [table.numeric(index) for index in range(len(widths))]
    if table.title:
        say(f"\n{one_line(table.title)}")
    for row in rows:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = zip(row, gaps, numeric, strict=True)
        say(("  " + "  ".join(g + c if right else c + g for c, g, right in cells)).rstrip())
    if table.note:
        say_wrapped(table.note, "  ")


def say_account(stage: str, trials: "Account") -> None:
    say(
        f"{stage}: {trials.completed:,} of {trials.planned:,} trials completed, "
        f"{trials.failed:,} failed, {trials.missing:,} missing."
        + ("" if trials.missing else f" Next: ledger analyze {stage}")
    )


def say_analysis(analysis: "Analysis", *, detail: bool = False) -> None:
    from ledger.audit.analysis import summary

    say(one_line(f"{analysis.stage}: {analysis.title}" if analysis.title else analysis.stage))
    say_table(summary.accounting_table(analysis))
    for table in [summary.models_table(analysis), *analysis.tables]:
        if table.rows and (detail or not table.detail):
            say_table(table)
    if analysis.hypotheses:
        say_table(summary.decisions_table(analysis.hypotheses))
    for result in analysis.hypotheses:
        say_list(one_line(summary.headline(result)), summary.explanation(result))
    if analysis.exploratory:
        say_table(summary.exploratory_table(analysis.exploratory))
    for contrast in analysis.exploratory:
        say_list(one_line(summary.headline(contrast)), summary.explanation(contrast))
    say_list("Changes after the freeze", summary.departures(analysis))
    say_list("Keep in mind", analysis.caveats)
