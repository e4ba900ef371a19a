"""Effects as values: what a trial asks for, what comes back, and how the log holds both."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol

import msgspec

from ledger.blobs import Blob, Seal, to_bytes
from ledger.stages.design.frozen import Trial
from ledger.stages.design.identity import address
from ledger.stages.events.records import Effect
from ledger.stages.models.messages import Reply, Request


@dataclass(frozen=True)
class Job:
    """One program on one input on one runtime."""

    runtime: str
    program: str
    input: bytes
    files: Mapping[str, str] = field(default_factory=dict)  # in its folder when it starts
    timeout: float = 10

    def blobs(self, seal: Seal | None) -> dict[str, Blob]:
        """Return the job as blobs. With a seal, its input is withheld."""
        blobs = {"program": Blob.of(to_bytes(self.program)), "input": Blob.of(self.input, seal)}
        if self.files:
            blobs["files"] = Blob.of(msgspec.json.encode(self.files, order="sorted"))
        return blobs


class Observation(msgspec.Struct, frozen=True, omit_defaults=True):
    """All that can be seen of one execution."""

    exit: int | Literal["timeout", "output limit"]  # negative for a signal
    stdout: str = ""
    stderr: str = ""
    files: dict[str, str] = {}  # in its folder when it ended
    effects: list[str] = []  # the forbidden things that it tried

    def failure(self) -> str | None:
        """Return why the program did not exit cleanly, or None if it did."""
        if self.exit == 0:
            return None
        if isinstance(self.exit, str):
            return f"stopped at the {'time limit' if self.exit == 'timeout' else self.exit}"
        lines = [line.strip() for line in self.stderr.splitlines() if line.strip()]
        # Python's error is the last line of its report; Node's stands above its stack.
        named = [line for line in lines if line.split(":")[0].split(" ")[0].endswith("Error")]
        return f"exit status {self.exit}" + "".join(f": {line}" for line in (named or lines)[-1:])


def execution_key(job: Job, blobs: Mapping[str, Blob], lock: str, repeat: int, again: bool) -> str:
    refs = {name: blob.ref for name, blob in blobs.items()}
    timeout = int(job.timeout) if job.timeout % 1 == 0 else job.timeout  # the same key, sooner
    return address(["execution", job.runtime, lock, refs, timeout, repeat, *["again"] * again])


@dataclass(frozen=True)
class EffectResult:
    """An effect's record and blobs, before or after the log has them."""

    record: Effect
    blobs: Mapping[str, Blob] = field(default_factory=dict)


class EffectHandler(Protocol):
    """What a built-in protocol may do.

    A runner's handle does these things and records them. The audit finds them in the log instead,
    and so recomputes an outcome with the very code that produced it.
    """

    def execute(self, job: Job, *, withheld: bool = False, again: bool = False) -> Observation:
        """Execute a job. `again` asks for a second execution, to see whether it repeats itself."""

    def ask(self, trial: Trial, key: str, request: Callable[[], Request]) -> Reply:
        """Return the reply of the trial's model, which trials with the same `key` share."""

    def once(self, key: str, make: Callable[[], EffectResult]) -> Effect:
        """Return the record of the effect `key`, calling `make` if the stage has none yet."""


class AgentEffects(Protocol):
    """Like `EffectHandler`, for agents, whose steps are effects of their own kind."""

    def effect(self, key: str, make: Callable[[], EffectResult]) -> EffectResult:
        """Return the effect `key`, calling `make` if the stage has none yet."""

    def ask(
        self, trial: Trial, key: str, request: Callable[[], Request], model: str | None = None
    ) -> Reply:
        """Return the reply of the trial's model, or of the helper `model`."""
