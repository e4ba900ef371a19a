"""A study's log, together with the history that its events add up to."""

import os
from typing import Self

import ledger
from ledger import Log
from ledger.stages.events.history import History, own_events


class StudyLog(Log):
    _history: History | None = None

    @classmethod
    def open(cls, path: str | os.PathLike[str]) -> Self:
        log = ledger.open(path)
        return cls(log.store, log.folder)

    def history(self) -> History:
        """Return the history as it stands now. Each call after the first reads only new events."""
        with self.store.lock:
            history, self._history = self._history, None  # so that an error leaves no half of one
            if history is None:
                history = History.read(self.verify())
            else:
                known, history.log = history.log.size, self.verify(since=history.log)
                for event in own_events(history.log, known):
                    history.apply(event)
            self._history = history
            return history
