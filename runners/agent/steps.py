"""Performing an agent's steps, each in a new sandbox, so that only files outlast one.

With no isolation, a step gets a new folder and a new shell. A new worker would add nothing to
that but its start, so there a worker serves many steps.
"""

import sys
import threading
from pathlib import Path

import msgspec

from ledger.runners.engine.journal import Closed
from ledger.runners.runtimes.pool import ENVIRONMENT
from ledger.runners.sandboxes.sandbox import Channel, Command, Sandbox, SandboxError, WorkerError
from ledger.stages.agent.protocol import MOST_WORKSPACE_BYTES
from ledger.stages.agent.tools import ToolRequest, ToolResult
from ledger.stages.agent.workspace import decode, encode

_GRACE_SECONDS = 60
_STEP = Path(__file__).with_name("inside") / "step.py"
_PROBE = ToolRequest({}, "shell", {"command": "exit 7"}, _GRACE_SECONDS)


class Steps:
    def __init__(self, sandbox: Sandbox) -> None:
        """Raises SandboxError unless a shell runs there."""
        self.name, self._sandbox = sandbox.name, sandbox
        python = "image's" if sandbox.name == "docker" else "ours"  # which comes first on PATH
        argv = str(Path(sys.executable).resolve()), "-IS", "-Xutf8", str(_STEP), python
        readable = [Path(sys.base_prefix), _STEP.parent]
        self._command = Command([*argv, str(MOST_WORKSPACE_BYTES)], ENVIRONMENT, readable)
        self._open: set[Channel] | None = set()
        self._idle: list[Channel] = []
        self._lock = threading.Lock()
        try:
            self._probe()
        except BaseException:
            self.close()
            raise

    def perform(self, order: ToolRequest) -> ToolResult:
        try:
            return self._ask(order)
        except (WorkerError, ValueError, msgspec.MsgspecError):
            self._probe()  # if the sandbox itself is broken, that is no fault of the agent's
            return ToolResult("[the step ended its sandbox, and is undone]", failed=True)

    def close(self) -> None:
        with self._lock:
            channels, self._open, self._idle = self._open, None, []
        for channel in channels or ():
            channel.close()

    def _probe(self) -> None:
        if (result := self._ask(_PROBE)).exit != 7:
            raise SandboxError(f"agents need a shell, and none runs in {self.name}: {result.text}")

    def _ask(self, order: ToolRequest) -> ToolResult:
        with self._lock:
            idle = self._idle.pop() if self._idle else None
        channel, reusable = idle or self._sandbox.start(self._command), False
        try:
            with self._lock:
                if self._open is None:
                    raise Closed
                self._open.add(channel)
            line = channel.ask(encode(order) + b"\n", order.timeout + _GRACE_SECONDS)
            result, reusable = decode(line, ToolResult), not self._sandbox.isolates
            return result
        finally:
            with self._lock:
                if reusable:
                    self._idle.append(channel)
                elif self._open:
                    self._open.discard(channel)
            if not reusable:
                channel.close()
