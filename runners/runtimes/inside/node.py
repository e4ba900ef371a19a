"""Node.js programs: in a warm process (`warm.js`) where that makes no difference, else a new one.

conda-forge builds Node.js with no start-up snapshot and no code cache, so each start compiles
Node's own library again, which takes far longer than a small program.
"""

from __future__ import annotations

import os
import re
import select

from ledger.runners.runtimes.inside.executor import Executor, kill
from ledger.runners.runtimes.inside.workspace import HARNESS, Message, Workspace

_COMMANDS, _ANSWERS = 60, 61  # descriptors in warm.js, high so as not to shift a program's own
_START_SECONDS, _SETTLE_SECONDS = 30, 0.5
_MOST_JOBS = 2000  # for one process, which keeps some of every program that it compiled
_FRAME = re.compile(r"(?:\n|\\n) +at |/harness/")


class FreshNode(Executor):
    def run(self, job: Message) -> int:
        guard = ["--require", HARNESS + "/guard.js"] * self.guarded
        os.execv(self.target, [self.target, *guard, self.workspace.program])


class WarmNode(FreshNode):
    def __init__(self, workspace: Workspace, target: str, guarded: bool, requests: int) -> None:
        super().__init__(workspace, target, guarded, requests)
        self._pid = self._commands = self._answers = self._jobs = 0
        self._works = True  # on this version of Node.js
        self._needs_fresh: set[int] = set()  # programs that spoiled a warm process once

    def execute(self, job: Message) -> Message:
        if self._works and hash(job["program"]) not in self._needs_fresh:
            observed = self._attempt(job)
            if observed:
                return observed
            self._needs_fresh.add(hash(job["program"]))
        # Doing it again is harmless, as the guard has kept its effects within its folder.
        return super().execute(job)

    def close(self) -> None:
        if self._pid:
            kill(os.kill, self._pid)
            os.waitpid(self._pid, 0)
            os.close(self._commands)
            os.close(self._answers)
            self._pid = 0

    def _attempt(self, job: Message) -> Message | None:
        self.workspace.prepare(job)
        if not self._pid:
            if not self._start():
                return None
            self.workspace.reset_streams(job["input"].encode())
        answer = self._ask(job["timeout"])
        if answer == b"spent":
            self.close()
            return self._attempt(job)
        if answer == b"declined":
            return None
        if answer is None or not answer.isdigit():
            self.close()
            return self.workspace.observe("timeout") if answer is None else None
        observed = self.workspace.observe(int(answer))
        self._jobs += 1
        if self._ask(_SETTLE_SECONDS) != b"clean":
            self._needs_fresh.add(hash(job["program"]))
            self.close()
        elif self._jobs >= _MOST_JOBS:
            self.close()
        # A stack that the program printed itself would show how it was started.
        texts = [observed["stdout"], *observed["files"].values()]
        if observed["exit"] == "output limit" or any(map(_FRAME.search, texts)):
            self.close()
            return None
        return observed

    def _start(self) -> bool:
        (commands, self._commands), (self._answers, answers) = os.pipe(), os.pipe()
        self._pid, self._jobs = self.fork(self._become_node, (commands, answers), close=False), 0
        os.close(commands)
        os.close(answers)
        self._works = self._answer(_START_SECONDS) == b"clean"
        if not self._works:
            self.close()
        return self._works

    def _become_node(self, pipes: tuple[int, int]) -> int:
        os.dup2(pipes[0], _COMMANDS)
        os.dup2(pipes[1], _ANSWERS)
        script = ["--require", HARNESS + "/guard.js", HARNESS + "/warm.js", self.workspace.program]
        os.execv(self.target, [self.target, *script])

    def _ask(self, timeout: float) -> bytes | None:
        try:
            os.write(self._commands, b".")
        except OSError:
            return b""
        return self._answer(timeout)

    def _answer(self, timeout: float) -> bytes | None:
        """Return Node's answer: None if there is none in time, and empty if Node has ended."""
        ready = select.select([self._answers, self.requests], [], [], timeout)[0]
        if self.requests in ready:
            raise EOFError  # the caller is gone
        return os.read(self._answers, 64) if ready else None
