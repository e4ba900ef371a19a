"""The software on this machine, described without naming the machine or its user."""

import platform
import re
from functools import cache
from hashlib import sha256
from importlib import metadata
from pathlib import Path

from stages.records import Environment

_PACKAGES = ("api", "audit", "ledger", "runners", "stages")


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
    root, digest = Path(__file__).parent.parent, sha256()
    for package in _PACKAGES:
        for path in sorted((root / package).rglob("*.py")):
            digest.update(f"{path.relative_to(root).as_posix()}\n".encode())
            digest.update(sha256(path.read_bytes()).digest())
    return digest.hexdigest()
