"""Scanning a large log's spans in other processes.

They only save time. Whatever they fail to deliver, or find fault with, the verifier scans itself,
so it alone names a bad event. Nor do they need its snapshot, since events are never changed:
their hashes must still lead to the root that the snapshot's checkpoint signs.

Each is a new interpreter. `multiprocessing` would either fork the caller's threads and open
databases, or run its `__main__` again. `loky` starts its workers with `python -m`, which imports
from the current folder, and that may be a stranger's study.
"""

import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import IO

from ledger import events, schema, spans
from ledger.machine import cores
from ledger.spans import Span
from ledger.store import Store

_LEAST_EVENTS = 50_000  # for each process, or starting it costs more than it saves
_MOST_PROCESSES = 3  # each takes 30 MB, and with more the verifier's own part is the slowest
_PROGRAM = (
    "import sys; sys.path.insert(0, sys.argv[1]);"
    "from ledger.scanners import serve; serve(*sys.argv[2:])"
)

_Scanner = tuple[subprocess.Popen[bytes], IO[bytes]]


@contextmanager
def scanning(store: Store, start: int, stop: int) -> Iterator[Iterator[Span]]:
    """Start on the events from `start` up to `stop`. Gives sound spans in order, maybe not all."""
    count = min(cores(), _MOST_PROCESSES, (stop - start) // _LEAST_EVENTS)
    scanners = []
    with ExitStack() as stack:
        # Where Python is embedded, `sys.executable` is some other program.
        if count > 1 and Path(sys.executable or "").name.startswith("python"):
            even = (start + (stop - start) * n // count for n in range(1, count))
            cuts = start, *(max(start, cut - cut % spans.WIDEST) for cut in even), stop
            with suppress(OSError):
                if path := store.file():
                    scanners = [stack.enter_context(_started(path, *s)) for s in pairwise(cuts)]
        yield _delivered(scanners)


def serve(path: str, start: str, stop: str) -> None:
    """Scan a range of events, and write the sound spans to standard output. A scanner's `main`."""
    with closing(Store.open(Path(path))) as store:
        if schema.differences(store.connection):
            return
        prev = store.node(0, int(start) - 1) if int(start) else events.NO_PREV
        for seqs in spans.divide(int(start), int(stop)):
            span = spans.scan(store, seqs, prev)
            if span.problem:
                return
            pickle.dump(span, sys.stdout.buffer)
            prev = span.hashes[-32:]


@contextmanager
def _started(path: Path, start: int, stop: int) -> Iterator[_Scanner]:
    # -I keeps the current folder, which may be a stranger's study, out of the imports.
    command = [sys.executable, "-I", "-c", _PROGRAM, str(Path(__file__).parents[1])]
    # A pipe would fill, and stall the scanner, while the verifier is busy.
    with (
        tempfile.TemporaryFile() as output,
        subprocess.Popen(
            [*command, str(path), str(start), str(stop)],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.DEVNULL,
        ) as process,
    ):
        try:
            yield process, output
        finally:
            process.kill()


def _delivered(scanners: list[_Scanner]) -> Iterator[Span]:
    for process, output in scanners:
        process.wait()
        output.seek(0)
        # The output ends in the middle of a span if the scanner was killed or the disk is full.
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(output)
