"""Finding the interpreter that `--old` or `--new` names: conda-forge's, or the user's own."""

import os
import re
import shutil
import subprocess
from pathlib import Path

from ledger import InputError
from ledger.runners.progress import Progress
from ledger.runners.runtimes import install
from ledger.stages.design.identity import address
from ledger.stages.design.runtimes import PACKAGES
from ledger.stages.events.gate import Runtime
from ledger.stages.inputs.text import choices

_EXPECTED = (
    "expected python=, node= or sqlite= with a version, such as python=3.9.23, "
    "or the path of a Python or Node.js interpreter"
)
_OLDEST_PYTHON = (3, 7)  # that a worker runs on
_ANSWER_SECONDS = 30
# How each language answers --version, and how to ask for the file behind a shim such as pyenv's.
_ANSWERS = {
    "python": (r"Python (\d+\.\d+\.\d+)", ["-c", "import sys; print(sys.executable)"]),
    "node": (r"v(\d+\.\d+\.\d+)", ["-p", "process.execPath"]),
}


def locate(option: str, text: str, progress: Progress) -> tuple[Runtime, Path]:
    """Return a runtime, with its installed folder or the user's own file."""
    if match := re.fullmatch(r"\s*(\w+)\s*==?\s*v?([^/]*?)\s*", text):
        language, version = match[1].lower(), match[2]
        if language not in PACKAGES:
            raise InputError(f"{option} {text}: no such language{choices(language, PACKAGES)}")
        if not re.fullmatch(r"[0-9]{1,9}(\.[0-9]{1,9}){0,2}", version):
            raise InputError(f"{option} {text}: {_EXPECTED}")
        _require_supported(f"{option} {text}", language, version)
        name, lock = install.resolve(f"{language}={version}", progress)
        if name != f"{language}={version}":
            progress.note(f"{option} {text} is {name}")
        pins = address(lock.runtimes[name][install.this_platform()])
        return Runtime(name, pins), install.install(name, lock, progress)
    found = shutil.which(os.path.expanduser(text))
    if found is None:
        raise InputError(f"{option} {text}: there is no such executable file; {_EXPECTED}")
    answer = _output_of(option, found, ["--version"])
    for language, (pattern, where) in _ANSWERS.items():
        if match := re.match(pattern, answer):
            _require_supported(f"{option} {text}", language, match[1])
            # Links stay unresolved: a virtual environment's interpreter is one.
            real = shutil.which(_output_of(option, found, where).rpartition("\n")[2]) or found
            return Runtime(f"{language}={match[1]}", None), Path(real).absolute()
    raise InputError(f"{option} {text} answers --version with {answer[:80]!r}; {_EXPECTED}")


def _require_supported(place: str, language: str, version: str) -> None:
    parts = tuple(map(int, version.split(".")))
    if language == "python" and parts < _OLDEST_PYTHON[: len(parts)]:
        raise InputError(f"{place}: gate needs Python 3.7 or later, and this is {version}")


def _output_of(option: str, file: str, arguments: list[str]) -> str:
    command = [file, *arguments]
    try:
        done = subprocess.run(
            command, input=b"", capture_output=True, timeout=_ANSWER_SECONDS, check=False
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise InputError(f"{option} {file} does not run ({error}); {_EXPECTED}") from None
    return os.fsdecode(done.stdout or done.stderr).strip()
