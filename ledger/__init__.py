"""Preregistered experiments on a signed, hash-chained log.

    study = ledger.Study.create("my-study")
    study.freeze("my-study/design.toml")
    study.run("pilot")
    print(study.analyze("pilot"))

`Study` does all that the command line does. `open` and `init` give the log beneath a study, which
knows nothing of experiments. The names below are the public interface.
"""

from typing import TYPE_CHECKING

from ledger.errors import (
    CheckError,
    InputError,
    LedgerError,
    LimitError,
    NewerError,
    Problem,
    StoppedError,
    StorageError,
    UnreadableError,
    VerificationError,
)
from ledger.events import Event
from ledger.limits import raise_limits
from ledger.log import Log, init, open
from ledger.notes import Checkpoint
from ledger.verified import VerifiedLog

if TYPE_CHECKING:
    from ledger.api.study import Study
else:

    def __getattr__(name: str) -> object:
        """Load `Study` on first use, so that `import ledger` loads only the log."""
        if name != "Study":
            raise AttributeError(f"module 'ledger' has no attribute {name!r}")
        from ledger.api.study import Study

        return Study


__all__ = [
    "CheckError",
    "Checkpoint",
    "Event",
    "InputError",
    "LedgerError",
    "LimitError",
    "Log",
    "NewerError",
    "Problem",
    "StoppedError",
    "StorageError",
    "Study",
    "UnreadableError",
    "VerificationError",
    "VerifiedLog",
    "init",
    "open",
    "raise_limits",
]
