"""Executing a program in a child process, within its limits."""

from __future__ import annotations

import os
import resource
import select
import signal
import sys
import time

from ledger.runners.runtimes.inside.workspace import EFFECTS, OUTPUT_LIMIT, Message, Workspace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

MEMORY_LIMIT = 2 << 30
# The `signal` module's wrappers make enumerations, which touches memory that a fork then copies.
_handle = sys.modules["_signal"].signal
_ALARM, _KILL = int(signal.SIGALRM), int(signal.SIGKILL)


class Executor:
    """A way to execute one language's programs."""

    def __init__(self, workspace: Workspace, target: str, guarded: bool, requests: int) -> None:
        os.stat(target)  # a missing runtime is no program's fault
        self.workspace, self.target = workspace, target
        self.guarded, self.requests = guarded, requests
        self.on_end: Callable[[], None] = lambda: None  # called before a program is observed

    def run(self, job: Message) -> int:
        """Run the program in the child, and return its exit status or replace the process."""
        raise NotImplementedError

    def close(self) -> None:
        pass

    def execute(self, job: Message) -> Message:
        self.workspace.prepare(job)
        status = self._wait(self.fork(self.run, job), job["timeout"])
        self.on_end()
        return self.workspace.observe(status)

    def fork(self, run: Callable[[Any], int], argument: object, close: bool = True) -> int:
        child = os.fork()
        if child:
            return child
        status = 70
        try:
            os.setsid()
            for descriptor, stream in zip((0, 1, 2, EFFECTS), self.workspace.streams):
                os.dup2(stream, descriptor)
            if close:
                os.closerange(3, 32)
            os.chdir(self.workspace.folder)
            resource.setrlimit(resource.RLIMIT_FSIZE, (OUTPUT_LIMIT, OUTPUT_LIMIT))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            if sys.platform == "linux":
                resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
            status = run(argument)
        finally:
            os._exit(status)

    def caller_is_gone(self) -> bool:
        return bool(select.select([self.requests], [], [], 0)[0])  # it says nothing during a job

    def _wait(self, child: int, timeout: float) -> int | str:
        """Return how the child ended. It is killed if the caller goes, and its group after it."""
        expired: list[bool] = []
        deadline = time.monotonic() + timeout

        def expire(*_: object) -> None:
            if not expired and (time.monotonic() >= deadline or self.caller_is_gone()):
                expired.append(True)
                kill(os.kill, child)

        before = _handle(_ALARM, expire)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        status = os.waitpid(child, 0)[1]
        signal.setitimer(signal.ITIMER_REAL, 0)
        _handle(_ALARM, before)
        kill(os.killpg, child)
        if self.caller_is_gone():
            raise EOFError  # an observation would blame the program for it
        if expired:
            return "timeout"
        return os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)


def kill(send: Callable[[int, int], None], target: int) -> None:
    try:  # noqa: SIM105
        send(target, _KILL)
    except OSError:
        pass  # it has ended already
