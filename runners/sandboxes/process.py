"""The sandbox that is a plain process: it works anywhere, and isolates nothing."""

import os
import resource
import secrets
import select
import signal
import socket
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import AnyStr

import psutil

from ledger.runners.sandboxes import reaper
from ledger.runners.sandboxes.channel import CHUNK, Channel, WorkerError, seconds_until
from ledger.runners.sandboxes.sandbox import Command, Sandbox

_SECONDS_TO_CLEAN_UP = 1


def under_reaper(argv: Sequence[str], folder: Path | str = "") -> list[str]:
    """Return a command line that runs `argv`, and leaves neither a process nor `folder` behind.

    Only Linux can find a process that has left its group. Elsewhere this returns `argv`.
    """
    if sys.platform != "linux":
        return list(argv)
    mark = (1 << 61) + secrets.randbits(60)
    return [sys.executable, "-IS", reaper.__file__, *map(str, [os.getpid(), mark, folder]), *argv]


def end_process(process: "subprocess.Popen[AnyStr]") -> None:
    """End a process that leads a session, and all that it started."""
    if isinstance(process.args, list) and process.args[2:3] == [reaper.__file__]:
        process.send_signal(signal.SIGUSR1)
        process.send_signal(signal.SIGCONT)
        process.wait()
        _end_marked(int(process.args[4]))
    else:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def _end_marked(mark: int) -> None:
    """End the processes that a reaper would have ended, had it not been killed itself."""
    ended: set[int] = set()
    with suppress(OSError):
        while found := set(filter(partial(_bears, mark), psutil.pids())) - ended:
            ended |= found
            for pid in found:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)


def _bears(mark: int, pid: int) -> bool:
    try:
        return resource.prlimit(pid, reaper.RLIMIT_LOCKS)[0] == mark
    except OSError:
        return False


class ProcessSandbox(Sandbox):
    name = "process"
    isolates = False

    def start(self, command: Command) -> Channel:
        return ProcessChannel(under_reaper(command.argv), command.environment)


class ProcessChannel(Channel):
    """A channel to the standard input and output of a child process."""

    def __init__(self, argv: Sequence[str], environment: Mapping[str, str]) -> None:
        ours, theirs = socket.socketpair()
        self._stderr, their_stderr = socket.socketpair()
        super().__init__(ours)
        with theirs, their_stderr:
            try:
                self._process = subprocess.Popen(
                    argv,
                    stdin=theirs.fileno(),
                    stdout=theirs.fileno(),
                    stderr=their_stderr.fileno(),
                    env=environment,
                    cwd="/",
                    start_new_session=True,  # Ctrl-C is for us, and must not fail a program
                )
            except OSError as error:
                ours.close()
                self._stderr.close()
                raise WorkerError(f"cannot start {argv[0]}: {error.strerror}") from None
        self._stderr.setblocking(False)
        self._watched = select.poll()
        self._watched.register(ours, select.POLLIN)
        self._watched.register(self._stderr, select.POLLIN)

    def _receive(self, deadline: float) -> bytes:
        ready = dict(self._watched.poll(1000 * min(seconds_until(deadline), 1)))
        if self._closed:
            raise EOFError
        if self._stderr.fileno() in ready:
            if chunk := self._stderr.recv(CHUNK):
                self._keep_errors(chunk)
            else:
                self._watched.unregister(self._stderr)
        elif ready:
            if chunk := self._socket.recv(CHUNK):
                return chunk
            raise EOFError
        elif self._process.poll() is not None:  # something that it started holds its output open
            raise EOFError
        return b""

    def _end(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLEAN_UP)
        end_process(self._process)
        with self._stderr, suppress(OSError):
            self._keep_errors(self._stderr.recv(CHUNK))
