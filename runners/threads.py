"""A parallel map whose threads do not delay Ctrl-C."""

import queue
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def in_threads(function: Callable[[T], R], inputs: Sequence[T], workers: int) -> Iterator[R]:
    """Yield results as they come. The first exception is raised here, and no call starts after it.

    Unlike an executor's, these threads never hold up Ctrl-C by finishing what they are doing.
    """
    pending, stop = deque(inputs), threading.Event()
    results: queue.SimpleQueue[list[R] | BaseException] = queue.SimpleQueue()

    def work() -> None:
        while not stop.is_set():
            try:
                input = pending.popleft()
            except IndexError:
                return
            try:
                results.put([function(input)])
            except BaseException as error:
                stop.set()
                results.put(error)

    for started in range(min(workers, len(inputs))):
        try:
            threading.Thread(target=work, daemon=True).start()
        except RuntimeError:  # the machine has no more threads, so fewer do the work
            if not started:
                raise
            break
    try:
        for _ in inputs:
            result = results.get()
            if isinstance(result, BaseException):
                raise result
            yield result[0]
    finally:
        stop.set()
