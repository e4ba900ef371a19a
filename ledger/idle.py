"""Doing something once a burst of activity has ended."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress


class IdleTimer:
    """Calls `action`, in a thread, when `seconds` have passed since the last `touch`."""

    def __init__(self, seconds: float, action: Callable[[], None]) -> None:
        self._seconds, self._action = seconds, action
        self._lock = threading.Lock()
        self._due: float | None = None

    def touch(self) -> None:
        with self._lock:
            waiting, self._due = self._due is not None, time.monotonic() + self._seconds
        if not waiting:
            with suppress(RuntimeError):  # no thread can start while the interpreter exits
                threading.Thread(target=self._wait, name="ledger-idle", daemon=True).start()

    def _wait(self) -> None:
        while True:
            with self._lock:
                if (left := (self._due or 0) - time.monotonic()) <= 0:
                    self._due = None
                    break
            threading.Event().wait(left)
        self._action()
