"""A circuit breaker, which tells a rejected request from a server that rejects them all.

A request may be at fault itself (its prompt is too long), or a setting that all requests share may
be. A finished trial is never run again, so a rejection is held back until the model has answered
something else.
"""

import threading
from collections import defaultdict
from collections.abc import Iterable

from ledger.runners.engine.journal import Journal, JournalEntry, StopError
from ledger.stages.models.messages import NoReplyError

_MOST_IN_A_ROW = 8


class CircuitBreaker:
    def __init__(self, journal: Journal, answered: Iterable[str]) -> None:
        self._journal = journal
        self._answered = set(answered)  # the models that have ever replied in this stage
        self._held: defaultdict[str, list[tuple[JournalEntry, NoReplyError]]] = defaultdict(list)
        self._lock = threading.Lock()

    def defer_failure(self, outcome: JournalEntry, error: NoReplyError) -> None:
        """Hold a failed trial back. Raises StopError if its model has failed too many."""
        with self._lock:
            self._held[error.model].append((outcome, error))
            if len(self._held[error.model]) >= _MOST_IN_A_ROW:
                raise self._outage(error.model)

    def confirm_failures(self, models: Iterable[str]) -> None:
        """Record the failures held for these models, whose replies show there is no outage."""
        with self._lock:
            self._answered.update(models)
            for outcome, _ in (held for model in models for held in self._held.pop(model, ())):
                self._journal.record(outcome, durable=True)

    def finish(self) -> None:
        """Record the failures still held when a run ends. Raises StopError if none can be."""
        self.confirm_failures(list(self._answered))
        for model in self._held:
            raise self._outage(model)

    def _outage(self, model: str) -> StopError:
        held = self._held[model]
        return StopError(
            f"{len(held)} calls in a row got no reply, so their trials are left unfinished. If the "
            f"requests themselves are at fault, --keep-going records them as failed. The last: "
            f"{held[-1][1]}"
        )
