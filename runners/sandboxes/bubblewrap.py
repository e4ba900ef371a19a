"""The sandbox of Linux namespaces, through bubblewrap. It needs no daemon, image or root."""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ledger.runners.sandboxes import sandbox
from ledger.runners.sandboxes.channel import Channel
from ledger.runners.sandboxes.process import ProcessChannel
from ledger.runners.sandboxes.sandbox import Command, Sandbox, SandboxError

_T = TypeVar("_T")

_SYSTEM = "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--uid", str(sandbox.NOBODY), "--gid", str(sandbox.NOBODY), "--hostname", sandbox.HOSTNAME),
    *("--die-with-parent", "--new-session", "--clearenv"),
)
_LAUNCHER = ThreadPoolExecutor(1, "bubblewrap")


class BubblewrapSandbox(Sandbox):
    name = "bubblewrap"
    isolates = True

    def __init__(self) -> None:
        """Raises SandboxError unless it works here."""
        if (program := shutil.which("bwrap")) is None:
            raise SandboxError("bubblewrap is not installed (on Debian: apt install bubblewrap)")
        self._program = program
        probe = subprocess.run(
            self.wrap(Command(["true"], {}, [])), stdin=subprocess.DEVNULL, capture_output=True
        )
        if probe.returncode:
            raise SandboxError(
                "bubblewrap does not work here (it needs version 0.8, and user namespaces): "
                + probe.stderr.decode(errors="replace").strip()
            )

    def start(self, command: Command) -> Channel:
        contained = replace(command, environment={**command.environment, **sandbox.CONTAINED})
        return launch(lambda: ProcessChannel(self.wrap(contained), {}))

    def wrap(
        self, command: Command, writable: Sequence[Path] = (), cwd: Path | str = "/"
    ) -> list[str]:
        """Return the command line that runs `command` inside. Start it through `launch`."""
        protected = sandbox.folders_to_protect([*command.readable, *writable])
        options: list[Sequence[object]] = [
            _ISOLATION,
            *(("--setenv", name, value) for name, value in command.environment.items()),
            *(("--ro-bind-try", path, path) for path in _SYSTEM),
            ("--proc", "/proc", "--dev", "/dev"),
            ("--size", sandbox.SCRATCH_BYTES, "--tmpfs", sandbox.SCRATCH),
            *(("--tmpfs", path) for path in protected),
            *(("--ro-bind", path, path) for path in sorted(set(command.readable))),
            *(("--bind", path, path) for path in writable),
            *(("--remount-ro", path) for path in (*protected, "/proc", "/dev", "/")),
            ("--chdir", cwd),
        ]
        return [self._program, *(str(w) for option in options for w in option), "--", *command.argv]


def launch(start: Callable[[], _T]) -> _T:
    """Call `start` on a thread that lasts as long as we do: bubblewrap dies with that thread."""
    return _LAUNCHER.submit(start).result()
