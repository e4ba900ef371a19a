"""A pool of long-lived workers, which grows to one for each thread that uses it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, Protocol, TypeVar

from ledger.runners.sandboxes.channel import WorkerError


class Closable(Protocol):
    def close(self) -> None: ...


W = TypeVar("W", bound=Closable)


class WorkerPool(Generic[W]):
    """Slow work belongs in `prepare` and not in `start`, so that `close` can interrupt it."""

    def __init__(
        self, start: Callable[[], W], prepare: Callable[[W], None] = lambda worker: None
    ) -> None:
        self._start, self._prepare = start, prepare
        self._lock = threading.Lock()
        self._reusable: dict[W, bool] = {}  # of every live worker
        self._idle: list[W] = []
        self._closed = False

    @contextmanager
    def borrow(
        self, prefer: Callable[[W], bool] = lambda worker: True, *, new: bool = False
    ) -> Iterator[W]:
        """Lend an idle worker or a new one, and close it afterwards unless `keep` was called.

        Raises WorkerError if the pool is closed, also meanwhile: a worker that we ended must not
        be taken for one that crashed.
        """
        self.require_open()
        worker = None if new else self._take(prefer)
        try:
            is_new, worker = worker is None, worker or self._start()
            with self._lock:
                self._reusable[worker] = False
                self.require_open()
            if is_new:
                self._prepare(worker)
            yield worker
        finally:
            if worker is not None:
                self._give_back(worker)
            self.require_open()

    def keep(self, worker: W) -> None:
        """Mark a borrowed worker as fit to be lent again."""
        with self._lock:
            if worker in self._reusable:
                self._reusable[worker] = True

    def close_idle(self, which: Callable[[W], bool] = lambda worker: True) -> None:
        with self._lock:
            chosen = list(filter(which, self._idle))
            self._idle = [worker for worker in self._idle if worker not in chosen]
        for worker in chosen:
            self._discard(worker)

    def close(self) -> None:
        with self._lock:
            self._closed, self._idle = True, []
            workers, self._reusable = self._reusable, {}
        for worker in workers:
            worker.close()

    def require_open(self) -> None:
        if self._closed:
            raise WorkerError("the run has ended, and its workers with it")

    def _take(self, prefer: Callable[[W], bool]) -> W | None:
        with self._lock:
            if not self._idle:
                return None
            worker = next(filter(prefer, reversed(self._idle)), self._idle[0])
            self._idle.remove(worker)
            return worker

    def _give_back(self, worker: W) -> None:
        with self._lock:
            if self._reusable.get(worker):
                self._idle.append(worker)
                return
        self._discard(worker)

    def _discard(self, worker: W) -> None:
        with self._lock:
            if self._reusable.pop(worker, None) is None:
                return
        worker.close()
