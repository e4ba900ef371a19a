"""Isolating untrusted programs that run one after another in the same sandbox.

Only for a private PID namespace with a private /tmp: elsewhere this would end every process of the
user's, and delete their files.
"""

from __future__ import annotations

import os
import signal
import sys

from ledger.runners.runtimes.inside.executor import kill
from ledger.runners.runtimes.inside.workspace import remove

_SET_DUMPABLE, _SET_CHILD_SUBREAPER = 4, 36
_ANY_KIND_OF_CHILD = 0x40000000  # __WALL
_TEMPORARY = "/tmp", "/dev/shm"


def is_private() -> bool:
    """Return whether the PID namespace is private. On a host, such low pids are the kernel's."""
    return sys.platform == "linux" and os.getpid() <= 16


class SandboxCleaner:
    def __init__(self) -> None:
        import ctypes

        self._prctl = ctypes.CDLL(None).prctl
        # No ptrace, and no way to our memory or descriptors through /proc. Forks inherit this.
        self._set(_SET_DUMPABLE, 0)
        self._spared = {1, os.getpid(), os.getppid()}
        # What is there now is ours: the scratch folder, and the paths to what the sandbox mounts.
        self._folders: list[str] = []
        self._kept: set[str] = set()
        waiting = [folder for folder in _TEMPORARY if os.path.isdir(folder)]
        while waiting:
            self._folders.append(waiting.pop())
            for entry in os.scandir(self._folders[-1]):
                self._kept.add(entry.path)
                if entry.is_dir(follow_symlinks=False) and _is_writable(entry.path):
                    waiting.append(entry.path)

    def adopt_orphans(self) -> None:
        """Become the parent of orphans, so that having no child proves that none is left."""
        self._set(_SET_CHILD_SUBREAPER, 1)
        self._spared.add(os.getpid())

    def kill_strays(self) -> None:
        while True:
            try:
                if os.waitpid(-1, os.WNOHANG | _ANY_KIND_OF_CHILD)[0]:
                    continue
            except ChildProcessError:
                return
            os.kill(-1, signal.SIGSTOP)  # all at once, so that none forks its way out of the list
            for pid in (int(name) for name in os.listdir("/proc") if name.isdigit()):
                if pid not in self._spared:
                    kill(os.kill, pid)
                elif pid > 1:
                    os.kill(pid, signal.SIGCONT)

    def empty_temporary_folders(self) -> None:
        for folder in self._folders:
            for entry in list(os.scandir(folder)):
                if entry.path not in self._kept:
                    remove(entry.path)

    def _set(self, option: int, value: int) -> None:
        if self._prctl(option, value, 0, 0, 0):
            raise OSError(f"the sandbox refuses prctl option {option}")


def _is_writable(folder: str) -> bool:
    return not os.path.ismount(folder) and not os.statvfs(folder).f_flag & os.ST_RDONLY
