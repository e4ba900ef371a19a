"""What all sandboxes share: an interface, and for the isolating ones a layout."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

from ledger import LedgerError
from ledger.runners.sandboxes.channel import Channel

# The same in every isolating sandbox, so that a worker cannot tell them apart.
SCRATCH = Path("/tmp")  # the only place that can be written to
SCRATCH_BYTES = 256 << 20
HOSTNAME = "sandbox"
NOBODY = 65534
# Tells a worker that every other process, and all of SCRATCH, is its own to clear.
CONTAINED = {"LEDGER_CONTAINED": "1"}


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


def folders_to_protect(mounted: Iterable[Path]) -> list[Path]:
    """Return the folders of SCRATCH that lead to these mounts, which must be read-only mounts too.

    Otherwise a program could rename one, and put its own runtime in the place of the real one.
    """
    inside = {path.relative_to(SCRATCH).parts for path in mounted if SCRATCH in path.parents}
    return sorted({SCRATCH / parts[0] for parts in inside if parts[:1] not in inside})
