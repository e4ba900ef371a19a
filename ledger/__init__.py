"""A signed, hash-chained log in SQLite.

    with ledger.open("my-study") as log:
        log.append("lab.note", {"text": "..."}, key="n-1")
        for event in log.verify().events():
            print(event.seq, event.type, event.data)

The names below are the public interface. This package knows nothing of experiments.
"""

from ledger.errors import (
    CheckError,
    InputError,
    LedgerError,
    Problem,
    StorageError,
    UnreadableError,
    VerificationError,
)
from ledger.events import Event
from ledger.log import Log, init, open
from ledger.notes import Checkpoint
from ledger.verified import VerifiedLog

__all__ = [
    "CheckError",
    "Checkpoint",
    "Event",
    "InputError",
    "LedgerError",
    "Log",
    "Problem",
    "StorageError",
    "UnreadableError",
    "VerificationError",
    "VerifiedLog",
    "init",
    "open",
]
