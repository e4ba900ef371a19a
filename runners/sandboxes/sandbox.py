"""The interface that every sandbox has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ledger import LedgerError


class WorkerError(LedgerError):
    """A worker ended."""


class SandboxError(LedgerError):
    """A sandbox does not work on this machine."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    environment: Mapping[str, str]  # all of it
    readable: Sequence[Path]  # the folders that it needs, which keep their paths inside


class Channel(ABC):
    """A long-lived worker that answers each line of its input with a line of output."""

    @abstractmethod
    def ask(self, line: bytes, timeout: float) -> bytes:
        """Raises WorkerError if the worker ends, or does not answer in time."""

    @abstractmethod
    def close(self) -> None:
        """End the worker, and all that it started. That also happens if we are killed."""


class Sandbox(ABC):
    name: ClassVar[str]  # as each execution records it
    isolates: ClassVar[bool]  # whether it is fit for code that is not trusted

    @abstractmethod
    def start(self, command: Command) -> Channel: ...
