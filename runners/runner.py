"""What every protocol gives the engine. `runners.protocols` lists them."""

import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from runners.handle import Handle, Means
from runners.journal import Journal
from runners.progress import Progress
from stages.frozen import Frozen, Trial
from stages.records import Metrics


@dataclass(frozen=True)
class Outcome:
    metrics: Metrics = field(default_factory=dict)
    cause: str | None = None  # of its failure, in a word
    content: Mapping[str, bytes] = field(default_factory=dict)  # to keep as blobs


@dataclass(frozen=True)
class Options:
    """How to run on this machine. None of it may change a result."""

    workers: int | None = None
    progress: Progress = field(default_factory=Progress)
    trust: bool = False  # run code that came from someone else, with no isolation


class Runner(ABC):
    """Runs one frozen design's trials, from many threads at once.

    Whatever would fail every trial alike is raised when the runner is made, before any starts.
    """

    def __init__(self, frozen: Frozen, options: Options) -> None:
        self.frozen, self.options = frozen, options
        self.means = Means()
        self.workers = options.workers or cores()

    @abstractmethod
    def run(self, trial: Trial, handle: Handle) -> Outcome:
        """A trial's own failure is an outcome. An exception stops the run, to be resumed."""

    def check(self) -> list[str]:
        """What a dry run finds wrong."""
        return []

    def handle(self, journal: Journal, repeat: int = 0) -> Handle:
        return Handle(self.frozen, journal, self.means, repeat)

    def close(self) -> None:
        self.means.pool.close()


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
