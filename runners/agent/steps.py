"""Performing an agent's steps, each in a new sandbox, so that only files outlast one.

With no isolation, a step gets a new folder and a new shell. A new worker would add nothing to
that but its start, so there a worker serves many steps.
"""

from pathlib import Path

import msgspec

from ledger.runners.pool import WorkerPool
from ledger.runners.runtimes.install import supervisor_python
from ledger.runners.runtimes.pool import ENVIRONMENT
from ledger.runners.sandboxes.channel import WorkerError
from ledger.runners.sandboxes.sandbox import Command, Sandbox, SandboxError
from ledger.stages.agent.protocol import MOST_WORKSPACE_BYTES
from ledger.stages.agent.tools import ToolRequest, ToolResult
from ledger.stages.agent.workspace import decode, encode

_GRACE_SECONDS = 60
_STEP = Path(__file__).with_name("inside") / "step.py"
_PROBE = ToolRequest({}, "shell", {"command": "exit 7"}, _GRACE_SECONDS)


class StepExecutor:
    """Runs an agent's tool calls. Making one raises SandboxError unless a shell runs there."""

    def __init__(self, sandbox: Sandbox) -> None:
        self.name, self._isolates = sandbox.name, sandbox.isolates
        python, home = supervisor_python(sandbox)
        first_on_path = "image's" if sandbox.name == "docker" else "ours"
        argv = str(python), "-IS", "-Xutf8", str(_STEP), first_on_path, str(MOST_WORKSPACE_BYTES)
        command = Command(argv, ENVIRONMENT, [home, _STEP.parent])
        self._pool = WorkerPool(lambda: sandbox.start(command))
        self._require_shell()

    def perform(self, request: ToolRequest) -> ToolResult:
        try:
            return self._ask(request)
        except (WorkerError, ValueError, msgspec.MsgspecError):
            self._require_shell()  # a broken sandbox is no fault of the agent's
            return ToolResult("[the step ended its sandbox, and is undone]", failed=True)

    def close(self) -> None:
        self._pool.close()

    def _require_shell(self) -> None:
        if (result := self._ask(_PROBE)).exit != 7:
            self._pool.close_idle()
            raise SandboxError(f"agents need a shell, and none runs in {self.name}: {result.text}")

    def _ask(self, request: ToolRequest) -> ToolResult:
        with self._pool.borrow() as channel:
            line = channel.ask(encode(request) + b"\n", request.timeout + _GRACE_SECONDS)
            result = decode(line, ToolResult)
            if not self._isolates:
                self._pool.keep(channel)
            return result
