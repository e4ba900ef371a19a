"""Progress on standard error: a bar on a terminal, and a line now and then in a log file."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from ledger.audit.tables import printable
from ledger.runners.progress import Progress

_SECONDS_BETWEEN_LINES = 10


def note(*lines: str) -> None:
    """Write progress or warnings to standard error, in one piece, since threads share it."""
    sys.stderr.write("".join(f"{printable(line)}\n" for line in lines))


class TerminalProgress(Progress):
    @contextmanager
    def task(self, title: str, total: int, done: int = 0) -> Iterator[Callable[[], None]]:
        with (_bar if sys.stderr.isatty() else _lines)(title, total, done) as step:
            yield step

    def note(self, text: str) -> None:
        note(text)


@contextmanager
def _bar(title: str, total: int, done: int) -> Iterator[Callable[[], None]]:
    from rich import progress as bars
    from rich.console import Console

    columns = (
        bars.TextColumn("{task.description:<26}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TimeRemainingColumn(elapsed_when_finished=True),
    )
    with bars.Progress(*columns, console=Console(stderr=True), redirect_stdout=False) as display:
        task = display.add_task(title, total=total, completed=done)
        yield lambda: display.advance(task)


@contextmanager
def _lines(title: str, total: int, done: int) -> Iterator[Callable[[], None]]:
    lock, shown = threading.Lock(), time.monotonic()

    def step() -> None:
        nonlocal done, shown
        with lock:
            done += 1
            if done == total or time.monotonic() - shown > _SECONDS_BETWEEN_LINES:
                shown = time.monotonic()
                note(f"{title}: {done:,}/{total:,}")

    note(f"{title}: {done:,}/{total:,}")
    yield step
