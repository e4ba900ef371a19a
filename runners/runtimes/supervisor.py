"""The Python that runs our own workers inside a sandbox."""

import sys
from pathlib import Path

from ledger.runners.progress import Progress
from ledger.runners.runtimes.install import install, this_platform
from ledger.runners.sandboxes.sandbox import Sandbox, SandboxError
from ledger.stages.design.runtimes import Lock

_LOCK = Path(__file__).with_name("supervisor.lock")


def supervisor_python(sandbox: Sandbox) -> tuple[Path, Path]:
    """Return the interpreter's file, and the folder that the sandbox must show for it to run."""
    if sandbox.name != "docker":
        return Path(sys.executable).resolve(), Path(sys.base_prefix)
    # Our own Python needs libraries that an image may lack. conda-forge's needs only glibc.
    lock = Lock.parse(_LOCK.name, _LOCK.read_bytes())
    (runtime,) = lock.runtimes
    if this_platform() not in lock.runtimes[runtime]:
        raise SandboxError(
            f"Docker has no supervisor for Node.js and SQLite on {this_platform()}; "
            "use --sandbox bubblewrap"
        )
    prefix = install(runtime, lock, Progress())
    return prefix / "bin" / "python", prefix
