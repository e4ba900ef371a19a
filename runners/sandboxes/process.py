"""A plain process: it works anywhere, and isolates nothing."""

import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress

from runners.sandboxes.sandbox import Channel, Command, Sandbox, WorkerError


class ProcessSandbox(Sandbox):
    name = "process"
    isolates = False

    def start(self, command: Command) -> Channel:
        return Pipes(command.argv, command.environment)


class Pipes(Channel):
    def __init__(self, argv: Sequence[str], environment: Mapping[str, str]) -> None:
        self._process = subprocess.Popen(
            argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
            cwd="/",
            start_new_session=True,  # Ctrl-C is for us to handle, and must not fail a program
        )

    def ask(self, line: bytes, timeout: float) -> bytes:
        process = self._process
        assert process.stdin and process.stdout and process.stderr  # noqa: PT018
        with suppress(OSError, ValueError):
            process.stdin.write(line)
            process.stdin.flush()
            if reply := process.stdout.readline():
                return reply
        said = process.stderr.read().decode(errors="replace").strip()
        raise WorkerError(f"a worker ended unexpectedly. {said[-500:]}".strip())

    def close(self) -> None:
        """A worker ends, and cleans up, when its input does: so also when we are killed."""
        assert self._process.stdin
        with suppress(OSError):
            self._process.stdin.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
