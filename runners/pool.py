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
        self._lent: dict[W, bool] = {}  # whether each is to be kept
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
                self._lent[worker] = False
                self.require_open()
            if is_new:
                self._prepare(worker)
            yield worker
        finally:
            if worker is not None:
                self._give_back(worker)
            self.require_open()

    def warm_up(self) -> None:
        """Start one worker now, to raise at once what would keep any from starting."""
        with self.borrow() as worker:
            self.keep(worker)

    def keep(self, worker: W) -> None:
        """Mark a borrowed worker as fit to be lent again."""
        with self._lock:
            if worker in self._lent:
                self._lent[worker] = True

    def close_idle(self, which: Callable[[W], bool] = lambda worker: True) -> None:
        with self._lock:
            chosen = list(filter(which, self._idle))
            self._idle = [worker for worker in self._idle if worker not in chosen]
        for worker in chosen:
            worker.close()

    def close(self) -> None:
        with self._lock:
            workers = [*self._idle, *self._lent]
            self._closed, self._idle, self._lent = True, [], {}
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
            if kept := self._lent.pop(worker, None):  # None if `close` has ended it
                self._idle.append(worker)
        if kept is False:
            worker.close()
