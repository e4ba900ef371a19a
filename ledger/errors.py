"""Every error that the tool raises on purpose.

A message gives the place, what was expected, what was found and the next step.
"""

from collections.abc import Sequence
from dataclasses import dataclass


class LedgerError(Exception):
    """The base of them all."""


class InputError(LedgerError):
    """A file, value or request cannot be used. Nothing was appended."""


class NewerError(InputError):
    """A later version wrote this. It is not known to be damaged."""


class LimitError(LedgerError):
    """The work would go past a limit, which the message says how to raise.

    It is no InputError in itself, since nothing is known to be wrong with the design or the log.
    """


class ExpansionError(LimitError, InputError):
    """An archive expands past a limit. Programs catch this as an InputError, so it is both."""


class StorageError(LedgerError):
    """The disk refused a read or a write. Whatever was acknowledged earlier is safe."""


class CheckError(LedgerError):
    """A check ran and said no."""


class StoppedError(CheckError):
    """A run stopped early, as when its budget is spent. What finished is kept, and it resumes."""


class UnreadableError(CheckError):
    """Content is sealed or redacted."""


@dataclass(frozen=True)
class Problem:
    """One reason why a log does not verify. `seq` is None when no single event is at fault."""

    seq: int | None
    message: str

    def __str__(self) -> str:
        return self.message if self.seq is None else f"event {self.seq}: {self.message}"


class VerificationError(CheckError):
    """The log does not verify. The earliest bad event comes first in `problems`."""

    def __init__(self, problems: Sequence[Problem], size: int = 0) -> None:
        self.problems = tuple(sorted(problems, key=lambda p: (p.seq is None, p.seq or 0)))
        self.size = size
        super().__init__(f"the log does not verify: {self.problems[0]}")


def bad(seq: int | None, message: str, size: int = 0) -> VerificationError:
    """Return the error for a log with one problem, which is in event `seq` if that is known."""
    return VerificationError([Problem(seq, message)], size)
