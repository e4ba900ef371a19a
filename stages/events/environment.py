"""The software on this machine, described without naming the machine or its user."""

import glob
import platform
import re
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path

import ledger
from ledger.stages.events.records import Environment


def tool_version() -> str:
    return metadata.version("prereg-ledger")


@cache
def current() -> Environment:
    packages = {
        re.sub(r"[-_.]+", "-", name).lower(): found.version
        for found in reversed(list(metadata.distributions()))  # the first on sys.path wins
        if (name := found.name)
    }
    system = f"{platform.system()} {platform.machine()}"
    python = platform.python_version()
    return Environment(tool_version(), _source(), python, system, dict(sorted(packages.items())))


def differences(then: Environment, now: Environment) -> list[str]:
    def versions(environment: Environment) -> dict[str, str]:
        return environment.packages | {
            "prereg-ledger": f"{environment.tool} (source {environment.source[:8]})",
            "Python": environment.python,
            "platform": environment.platform,
        }

    old, new = versions(then), versions(now)
    return [
        f"{name} {old.get(name, 'absent')} → {new.get(name, 'absent')}"
        for name in sorted(old.keys() | new.keys())
        if old.get(name) != new.get(name)
    ]


def _source() -> str:
    root, digest = Path(ledger.__file__).parent, sha256()
    # Unlike `Path.rglob`, this follows the links by which a checkout holds the four layers.
    for name in sorted(glob.glob("**/*.py", root_dir=root, recursive=True)):
        digest.update(f"{name}\n".encode() + sha256((root / name).read_bytes()).digest())
    return digest.hexdigest()
