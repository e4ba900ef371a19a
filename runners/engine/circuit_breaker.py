"""Telling a trial's own failure from an outage.

A call that gets no reply may be at fault itself (its prompt is too long), or the server may be. A
finished trial is never run again, so an outage must not be written down as many failed trials. Such
a failure is therefore held back until the model has answered something else.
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

    def hold(self, outcome: JournalEntry, error: NoReplyError) -> None:
        with self._lock:
            self._held[error.model].append((outcome, error))
            if len(self._held[error.model]) >= _MOST_IN_A_ROW:
                raise self._outage(error.model)

    def clear(self, models: Iterable[str]) -> None:
        """These models have just replied, so what is held against them stands."""
        with self._lock:
            self._answered.update(models)
            for outcome, _ in (held for model in models for held in self._held.pop(model, ())):
                self._journal.record(outcome, durable=True)

    def settle(self) -> None:
        """At the end of a run, when no further reply will come to decide it.

        Rejections stand, and so does one other failure. Several are more likely an outage.
        """
        unexplained = {
            model: sum(not error.rejected for _, error in held)
            for model, held in self._held.items()
        }
        self.clear([model for model in self._answered if unexplained.get(model, 0) <= 1])
        for model in self._held:
            raise self._outage(model)

    def _outage(self, model: str) -> StopError:
        held = self._held[model]
        return StopError(
            f"{len(held)} calls in a row got no reply, so their trials are left unfinished. If the "
            f"requests themselves are at fault, --keep-going records them as failed. The last: "
            f"{held[-1][1]}"
        )
