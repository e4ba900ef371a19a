"""The trials that wait for a worker, and the order in which they get one."""

import threading
from collections import deque
from collections.abc import Iterable

from ledger.runners.engine.health import Health
from ledger.stages.design.frozen import Trial

_RESERVE = 8  # trials kept as neighbours for one that is failing
_POLL_SECONDS = 0.02


class Backlog:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._untried: deque[Trial] = deque()
        self._postponed: list[Trial] = []
        self._watched: list[Health] = []
        self._running = self._failures_seen = 0

    def watch(self, health: Health) -> None:
        self._watched.append(health)

    def add(self, trials: Iterable[Trial]) -> None:
        with self._changed:
            self._untried.extend(trials)

    def has_untried(self) -> bool:
        return bool(self._untried)

    def has_waiting(self) -> bool:
        return bool(self._untried or self._postponed)

    def take(self) -> Trial:
        """Return the next trial, of which there must be one. Hand it to `postpone` or `finish`."""
        with self._changed:
            while (trial := self._next()) is None:
                self._changed.wait(_POLL_SECONDS)
            self._running += 1
            return trial

    def postpone(self, trial: Trial) -> None:
        with self._changed:
            self._running -= 1
            self._postponed.append(trial)

    def finish(self, trial: Trial) -> None:
        with self._changed:
            self._running -= 1
            for health in self._watched:
                health.forget(trial.id)
            self._changed.notify_all()

    def _next(self) -> Trial | None:
        for trial in self._postponed:
            if any(health.is_due(trial.id) for health in self._watched):
                self._postponed.remove(trial)
                return trial
        if not self._untried:
            return self._postponed.pop(0)
        # The last few start one to a failed attempt, or they would be over before its retries.
        if len(self._untried) <= _RESERVE and any(h.needs_neighbours() for h in self._watched):
            failures = sum(health.failures for health in self._watched)
            if self._running and failures == self._failures_seen:
                return None
            self._failures_seen = failures
        return self._untried.popleft()
