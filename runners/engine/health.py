"""Telling a trial's own failure from an outage of something that all trials need.

A finished trial is never run again, so a failure must be shown to be the trial's own. The evidence
is a *strike*: an attempt failed, and a neighbour's attempt that began later succeeded. However long
an outage lasts, it gives a trial one strike, or two if it began in the middle of an attempt. A
trial that is at fault itself collects one with each attempt.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from ledger.runners.clock import awake
from ledger.runners.engine.journal import StopError

PATIENCE = 90.0  # seconds; longer than the window of a limit on calls per minute
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 60.0
_ALONE_SECONDS = 30.0  # for which a trial with strikes, and no neighbours left, must go on failing


class Postponed(BaseException):
    """This unwinds a trial, past any handler of its own, so that its neighbours get a turn."""


class Neighbours(Protocol):
    """The trials that wait for a worker, as a `Backlog` holds them."""

    def watch(self, health: "Health") -> None: ...

    def has_untried(self) -> bool: ...

    def has_waiting(self) -> bool: ...


@dataclass
class Suspect:
    """A trial whose last attempt failed."""

    key: str  # of what it attempted
    ticket: int = 0  # of that attempt
    attempts: int = 0
    strikes: int = 0
    just_struck: bool = False  # a neighbour succeeded between its last two attempts
    may_be_own: bool = False


class Health:
    """The record of attempts on one thing that trials share: a model's server, or the machine."""

    def __init__(self, backlog: Neighbours, patience: float, strikes: int) -> None:
        self._backlog, self._patience, self._strikes = backlog, patience, strikes
        self._lock = threading.Lock()
        self._tickets = self._last_success = 0  # attempts are numbered as they begin
        self._suspects: dict[str, Suspect] = {}
        self._failing: set[str] = set()  # the trials that have failed since the last success
        self._since = 0.0  # when the first of them did
        self.failures = 0
        backlog.watch(self)

    def begin(self) -> tuple[int, int]:
        """Return an attempt's ticket, and that of the latest one known to have succeeded."""
        with self._lock:
            self._tickets += 1
            return self._tickets, self._last_success

    def succeeded(self, trial: str, key: str, tickets: tuple[int, int]) -> None:
        with self._lock:
            self._last_success = max(self._last_success, tickets[0])
            self._failing.clear()
            if trial in self._suspects and self._suspects[trial].key == key:
                del self._suspects[trial]

    def failed(self, trial: str, key: str, tickets: tuple[int, int], *, may_be_own: bool) -> None:
        with self._lock:
            suspect = self._suspects.setdefault(trial, Suspect(key))
            suspect.just_struck = may_be_own and suspect.may_be_own and suspect.ticket < tickets[1]
            suspect.strikes += suspect.just_struck
            suspect.key, suspect.ticket, suspect.may_be_own = key, tickets[0], may_be_own
            suspect.attempts += 1
            if not self._failing:
                self._since = awake.seconds()
            self._failing.add(trial)
            self.failures += 1

    def forget(self, trial: str) -> None:
        with self._lock:
            self._suspects.pop(trial, None)
            self._failing.discard(trial)

    def attempts(self, trial: str) -> int:
        with self._lock:
            return self._suspects[trial].attempts if trial in self._suspects else 0

    def has_worked(self) -> bool:
        return self._last_success > 0

    def is_spent(self) -> bool:
        """Return whether nothing has succeeded for as long as our patience lasts."""
        return self.lasted() >= self._patience

    def needs_neighbours(self) -> bool:
        with self._lock:
            return any(suspect.may_be_own for suspect in self._suspects.values())

    def is_due(self, trial: str) -> bool:
        """Return whether another failure of this trial would now be a strike."""
        with self._lock:
            suspect = self._suspects.get(trial)
            return bool(suspect and suspect.may_be_own and suspect.ticket < self._last_success)

    def lasted(self) -> float:
        """Return the seconds for which nothing has succeeded."""
        with self._lock:
            return awake.seconds() - self._since if self._failing else 0.0

    def is_at_fault(self, trial: str) -> bool:
        """Return whether the failure that a trial has just had is shown to be its own."""
        lasted = self.lasted()
        with self._lock:
            suspect = self._suspects[trial]
            if suspect.just_struck and suspect.strikes >= self._strikes:
                return True
            # At the end of a run the neighbours may be used up. But any that fails too, having no
            # strike, shows an outage.
            struck = all(self._suspects[name].strikes for name in self._failing | {trial})
            long_enough = max(min(_ALONE_SECONDS, self._patience), self._patience / 3)
            return suspect.may_be_own and struck and lasted >= long_enough

    def wait(
        self, trial: str, reason: str, began: float, pause: Callable[[str, float], None]
    ) -> None:
        """Pause before a trial's next attempt. It has had its worker since `began`.

        Raises Postponed to give the worker to a neighbour, and StopError when patience is spent.
        """
        lasted = self.lasted()
        with self._lock:
            may_be_own, alone = self._suspects[trial].may_be_own, len(self._failing) < 2
        spent = lasted >= self._patience
        if spent and not (alone and self._backlog.has_untried()):
            advice = " If the trials themselves are at fault, --keep-going records them as failed."
            raise StopError(
                f"{reason}\nNothing got through for {lasted:,.0f} seconds, so the trials are left "
                f"unfinished. --patience SECONDS waits longer.{advice * may_be_own}"
            )
        # Turns grow with the outage, so that a long one restarts few trials.
        turn = max(lasted / 6, 0 if may_be_own else self._patience / 3)
        if self._backlog.has_waiting() and (spent or awake.seconds() - began >= turn):
            raise Postponed(reason)
        left = max(self._patience - lasted, 0)
        seconds = min(max(lasted / 4, _SHORTEST_PAUSE), _LONGEST_PAUSE, left)
        pause(f"{reason}. The run stops in {left:,.0f} s unless something gets through", seconds)
