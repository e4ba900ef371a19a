"""Linux namespaces through bubblewrap: no daemon, no image and no root."""

import shutil
import subprocess
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from ledger.runners.sandboxes.layout import (
    CONTAINED,
    HOSTNAME,
    NOBODY,
    SCRATCH,
    SCRATCH_BYTES,
    covers,
)
from ledger.runners.sandboxes.process import Pipes
from ledger.runners.sandboxes.sandbox import Channel, Command, Sandbox, SandboxError

_T = TypeVar("_T")

_SYSTEM = "/usr", "/bin", "/sbin", "/lib", "/lib64", "/etc/ld.so.cache", "/etc/alternatives"
_ISOLATION = (
    *("--unshare-all", "--unshare-user", "--disable-userns", "--cap-drop", "ALL"),
    *("--uid", str(NOBODY), "--gid", str(NOBODY), "--hostname", HOSTNAME),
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
        trial = subprocess.run(
            self.wrap(Command(["true"], {}, [])), stdin=subprocess.DEVNULL, capture_output=True
        )
        if trial.returncode:
            raise SandboxError(
                "bubblewrap does not work here (it needs version 0.8, and user namespaces): "
                + trial.stderr.decode(errors="replace").strip()
            )

    def start(self, command: Command) -> Channel:
        contained = Command(command.argv, {**command.environment, **CONTAINED}, command.readable)
        return launch(lambda: Pipes(self.wrap(contained), {}))

    def wrap(
        self, command: Command, writable: Sequence[Path] = (), cwd: Path | str = "/"
    ) -> list[str]:
        """The command line that runs `command` inside. Start it through `launch`."""
        covered = covers([*command.readable, *writable])
        options: list[Sequence[object]] = [
            _ISOLATION,
            *(("--setenv", name, value) for name, value in command.environment.items()),
            *(("--ro-bind-try", path, path) for path in _SYSTEM),
            ("--proc", "/proc", "--dev", "/dev", "--size", SCRATCH_BYTES, "--tmpfs", SCRATCH),
            *(("--tmpfs", path) for path in covered),
            *(("--ro-bind", path, path) for path in sorted(set(command.readable))),
            *(("--bind", path, path) for path in writable),
            *(("--remount-ro", path) for path in (*covered, "/proc", "/dev", "/")),
            ("--chdir", cwd),
        ]
        return [self._program, *(str(w) for option in options for w in option), "--", *command.argv]


def launch(start: Callable[[], _T]) -> _T:
    """The parent with which bubblewrap dies is a thread, so use one that lasts as long as we do."""
    return _LAUNCHER.submit(start).result()
