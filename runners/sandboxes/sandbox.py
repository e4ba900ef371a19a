"""The interface that every sandbox has."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ledger import LedgerError
from ledger.runners.sandboxes.channel import Channel


class SandboxError(LedgerError):
    """A sandbox does not work on this machine."""


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    environment: Mapping[str, str]  # all of it
    readable: Sequence[Path]  # the folders that it needs, which keep their paths inside


class Sandbox(ABC):
    name: ClassVar[str]  # as each execution records it
    isolates: ClassVar[bool]  # whether it is fit for code that is not trusted

    @abstractmethod
    def start(self, command: Command) -> Channel:
        """Start a worker, which ends when its channel is closed or we are killed."""
