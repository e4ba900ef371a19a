"""The retry loop for calls to a model, with backoff and a limit on calls at once."""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ledger.runners.models.client import Client, Failure

T = TypeVar("T")

LONGEST_WAIT = 600.0  # seconds for which a server may ask us to wait
_FIRST_BACKOFF, _LONGEST_BACKOFF = 0.5, 30.0  # seconds


@dataclass(frozen=True)
class GaveUp:
    """The end of a call that got no reply."""

    failure: Failure  # of the last attempt
    attempts: int
    hopeless: bool  # no call to this model can succeed, or not for longer than we would wait

    @property
    def advice(self) -> str:
        wait = self.failure.retry_after
        return f" It asks to wait {wait:,.0f} seconds." if wait else ""


class Endpoint:
    """A model's server. When it tells one call to wait, the calls of every thread wait."""

    def __init__(
        self, client: Client, *, longest_wait: float = LONGEST_WAIT, jitter: float = 0.25
    ) -> None:
        self.client, self._longest_wait, self._jitter = client, longest_wait, jitter
        self._slots = threading.Semaphore(client.model.concurrency)
        self._not_before = 0.0

    def retry(
        self,
        attempt: Callable[[int], T | Failure],
        pause: Callable[[float], None],
        made: int = 0,
        is_enough: Callable[[Failure], bool] = lambda failure: False,
    ) -> T | GaveUp:
        """Call `attempt` with 1, 2, and so on, until it succeeds or trying again is useless.

        `made` counts this call's earlier attempts. Once the retries are spent, it gets only one.
        `is_enough` may end them early.
        """
        number, paused_until = made, 0.0
        with self._slots:
            while True:
                number += 1
                while self._not_before > max(paused_until, now := time.monotonic()):
                    paused_until = self._not_before
                    pause(paused_until - now)
                if not isinstance(result := attempt(number), Failure):
                    return result
                wait = self._backoff(number) if result.retry_after is None else result.retry_after
                hopeless = result.remedy == "stop" or wait > self._longest_wait
                if hopeless or result.remedy == "reject":
                    return GaveUp(result, number, hopeless)
                paused_until = time.monotonic() + wait
                if result.remedy == "wait" or result.retry_after is not None:
                    self._not_before = max(self._not_before, paused_until)
                if number > self.client.model.retries or is_enough(result):
                    return GaveUp(result, number, hopeless=False)
                pause(wait)

    def _backoff(self, attempt: int) -> float:
        doublings = min(attempt - 1, self.client.model.retries)
        longest = min(_FIRST_BACKOFF * 2.0**doublings, _LONGEST_BACKOFF)
        return longest * random.uniform(1 - self._jitter, 1)
