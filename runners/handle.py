"""The one handle through which a trial has effects."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field

import msgspec

from ledger.blobs import Blob
from runners.journal import Entry, Journal
from runners.runtimes.pool import Pool
from stages.effects import Job, Made, Observation, execution_key
from stages.frozen import Frozen
from stages.records import Effect, Executed


@dataclass(frozen=True)
class Means:
    """What a machine needs to perform a stage's effects."""

    pool: Pool = field(default_factory=lambda: Pool({}))
    lock: str = ""  # the reference of the lock from which the pool's runtimes came


class Handle:
    """Takes an effect from the journal if it is there, and else performs and records it.

    That one rule makes running, resuming and replaying the same code.
    """

    def __init__(self, frozen: Frozen, journal: Journal, means: Means, repeat: int = 0) -> None:
        self.frozen = frozen
        self._journal, self._means, self._repeat = journal, means, repeat
        self._uses: list[dict[str, None]] = [{}]  # the trial's, then each effect's in the making

    @property
    def uses(self) -> list[str]:
        return list(self._uses[0])

    def once(self, key: str, make: Callable[[], Made]) -> Effect:
        record = self._once(key, make).record
        assert isinstance(record, Effect)
        return record

    def execute(self, job: Job, *, withheld: bool = False) -> Observation:
        seal, pool = self.frozen.seal if withheld else None, self._means.pool
        blobs = job.blobs(seal)
        key = execution_key(job, blobs, self._means.lock, self._repeat)

        def perform() -> Made:
            began = time.perf_counter()
            observation = Blob.of(msgspec.json.encode(pool.execute(job)), seal)
            ms = round(1000 * (time.perf_counter() - began))
            record = Executed(self.frozen.stage, key, job.runtime, pool.sandbox, ms)
            return Made(record, blobs | {"observation": observation})

        observed = self._once(key, perform).blobs["observation"].content(seal)
        return msgspec.json.decode(observed, type=Observation)

    def _once(self, key: str, make: Callable[[], Made], *, durable: bool = False) -> Entry:
        entry = self._journal.claim(key)
        if entry is None:
            self._uses.append({})
            try:
                made = make()
                entry = Entry(made.record, made.blobs, list(self._uses[-1]))
                self._journal.record(entry, durable=durable)
            except BaseException:
                self._journal.release(key)
                raise
            finally:
                self._uses.pop()
        self._uses[-1][key] = None
        return entry
