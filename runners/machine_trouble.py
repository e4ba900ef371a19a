"""Recognising failures that the machine may have caused: shortages, signals and suspensions."""

import errno
import os
import re
import shutil
import signal
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from ledger import StoppedError
from ledger.runners.clock import awake

T = TypeVar("T")

_NO_ROOM = "no room on the disk"
_SUSPENDED = "a suspension"
_KILLED = "a signal ended its process"
_PROBE_BYTES, _LITTLE_ROOM = 64 << 10, 64 << 20
_PAUSES = 0.1, 0.4  # seconds before each repetition of a doubtful execution

# What people, schedulers and the kernel's memory killer send. A program's own faults raise others.
_SIGNALS = signal.SIGHUP, signal.SIGINT, signal.SIGKILL, signal.SIGTERM
_STATUSES = {status for number in _SIGNALS for status in (-number, 128 + number)}


def _any_of(*codes: int, others: str) -> re.Pattern[str]:
    spellings = (rf"\[Errno {code}\]|{re.escape(os.strerror(code))}" for code in codes)
    return re.compile("|".join([*spellings, others]), re.MULTILINE)


# By text, since that is all that comes back from other processes, and through libraries' wrappers.
_SYMPTOMS = {
    _NO_ROOM: _any_of(
        errno.ENOSPC, errno.EDQUOT, errno.EFBIG, others="disk is full|No usable temporary directory"
    ),
    "no memory": _any_of(errno.ENOMEM, others=r"^[\w.]*MemoryError\b"),
    "no file descriptors": _any_of(errno.EMFILE, errno.ENFILE, others=r"\bE[MN]FILE\b"),
    "no processes": _any_of(errno.EAGAIN, others="can't start new thread"),
    _KILLED: re.compile(
        rf"(?:killed by signal|died with <Signals\.\w+:) (?:{'|'.join(map(str, _SIGNALS))})\b"
        rf"|process exited with status (?:{'|'.join(str(128 + n) for n in _SIGNALS)})\b"
    ),
}


class MachineError(StoppedError):
    """The machine cannot do this now. A run waits for that to pass, and other commands stop."""


@dataclass(frozen=True)
class Trouble:
    reason: str
    may_be_own: bool  # the trial could have brought it about, as by asking for all the memory

    @property
    def is_kill(self) -> bool:
        return self.reason == _KILLED


def trouble_behind(error: str, suspensions: int) -> Trouble | None:
    """Return what may explain a failure with this text, if the machine may.

    `suspensions` is the clock's count from when the work began.
    """
    if awake.suspensions() != suspensions:
        return Trouble(_SUSPENDED, may_be_own=False)
    symptom = symptom_in(error)
    if not has_room(None, _LITTLE_ROOM if symptom == _NO_ROOM else 0):
        return Trouble(_NO_ROOM, may_be_own=False)
    return Trouble(symptom, may_be_own=True) if symptom else None


def trouble_raised(error: Exception) -> Trouble | None:
    """Return the trouble for which our own code raised `error`, if that is why it did."""
    if isinstance(error, MachineError):
        return Trouble(str(error), may_be_own=False)
    symptom = symptom_in(f"{type(error).__name__}: {error}")
    return Trouble(symptom, may_be_own=False) if symptom else None


def symptom_in(text: str) -> str | None:
    return next((name for name, pattern in _SYMPTOMS.items() if pattern.search(text)), None)


def is_kill(status: object) -> bool:
    """Return whether a process with this exit status may have been ended from outside."""
    return status in _STATUSES


def has_room(folder: str | None, spare: int = 0) -> bool:
    """Return whether a folder takes a file, and has `spare` bytes. None is the temporary folder."""
    try:
        with tempfile.TemporaryFile(dir=folder) as probe:
            probe.write(bytes(_PROBE_BYTES))
        return shutil.disk_usage(folder or tempfile.gettempdir()).free >= spare
    except OSError as error:
        return symptom_in(str(error)) != _NO_ROOM


def confirmed(
    perform: Callable[[], T],
    failed: Callable[[T], bool],
    is_doubtful: Callable[[T], bool],
    require_health: Callable[[], None],
) -> T:
    """Return the result of an execution, which is repeated while the machine may have spoiled it.

    A failure across a suspension is repeated. A doubtful one stands only when it has come three
    times, with `require_health` raising no MachineError after any.
    """
    for pause in *_PAUSES, None:
        suspensions = awake.suspensions()
        if not failed(result := perform()):
            break
        if awake.suspensions() != suspensions:
            if pause is None:
                raise MachineError(_SUSPENDED)
            continue
        if not is_doubtful(result):
            break
        require_health()
        time.sleep(pause or 0)
    return result


def require_room(folder: str | None) -> None:
    if not has_room(folder):
        raise MachineError(_NO_ROOM)
