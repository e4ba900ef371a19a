"""Executing jobs on warm workers, as many at once as there are callers."""

import ast
import json
import sys
import threading
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from runners.sandboxes.process import ProcessSandbox
from runners.sandboxes.sandbox import Command, Sandbox
from stages.effects import Job, Observation
from stages.runtimes import language_of

_GRACE_SECONDS = 60  # beyond a job's own limit, after which its worker is taken for hung
_WORKER = Path(__file__).with_name("worker.py")
_LIBRARY = "lib/libsqlite3.0.dylib" if sys.platform == "darwin" else "lib/libsqlite3.so.0"
_TARGETS = {"python": "bin/python", "node": "bin/node", "sqlite": _LIBRARY}

# All that a program sees of its surroundings.
ENVIRONMENT = {
    "TZ": "UTC",
    "LC_ALL": "C.UTF-8",
    "PYTHONHASHSEED": "0",
    "PYTHONDONTWRITEBYTECODE": "1",
    "PYTHONNOUSERSITE": "1",
    "NO_COLOR": "1",
}


class Pool:
    def __init__(self, prefixes: Mapping[str, Path], sandbox: Sandbox | None = None) -> None:
        self.sandbox = sandbox or ProcessSandbox()
        self._prefixes = prefixes
        self._idle: dict[str, list[_Worker]] = defaultdict(list)
        self._all: list[_Worker] = []
        self._lock = threading.Lock()

    def execute(self, job: Job) -> Observation:
        imports = _leading_imports(job.program) if language_of(job.runtime) == "python" else ""
        with self._lock:
            idle = self._idle[job.runtime]
            if not idle:
                idle.append(_Worker(job.runtime, self._prefixes[job.runtime], self.sandbox))
                self._all.append(idle[0])
            worker = next((worker for worker in idle if worker.imports == imports), idle[0])
            idle.remove(worker)
        observation = worker.execute(job, imports)
        with self._lock:
            idle.append(worker)
        return observation

    def close(self) -> None:
        for worker in self._all:
            worker.close()


class _Worker:
    def __init__(self, runtime: str, prefix: Path, sandbox: Sandbox) -> None:
        language = language_of(runtime)
        target = str(prefix / _TARGETS[language])
        python = [target] if language == "python" else [str(Path(sys.executable).resolve()), "-S"]
        self.imports: str | None = None
        readable = [
            prefix,
            _WORKER.parent,
            *([] if language == "python" else [Path(sys.base_prefix)]),
        ]
        argv = [*python, str(_WORKER), language, target]
        self._channel = sandbox.start(Command(argv, ENVIRONMENT, readable))

    def execute(self, job: Job, imports: str) -> Observation:
        if imports != self.imports:
            if not self._start_over(imports):
                self._start_over("")  # let the program meet that warning or error itself
            self.imports = imports
        message = {"program": job.program, "input": job.input.decode(), "timeout": job.timeout}
        return msgspec.json.decode(
            self._ask({**message, "files": job.files}, job.timeout), type=Observation
        )

    def close(self) -> None:
        self._channel.close()

    def _start_over(self, imports: str) -> bool:
        self._ask({})
        return bool(json.loads(self._ask({"imports": imports}))["clean"])

    def _ask(self, message: dict[str, object], timeout: float = 0) -> bytes:
        return self._channel.ask(json.dumps(message).encode() + b"\n", timeout + _GRACE_SECONDS)


@lru_cache(maxsize=256)
def _leading_imports(program: str) -> str:
    """The import statements with which a program starts, which a worker may make ahead of time."""
    found = []
    for line in program.split("\n"):
        if line.strip() and not line.startswith("#"):
            try:
                statements = ast.parse(line).body if line.startswith(("import ", "from ")) else []
            except (SyntaxError, ValueError):
                break
            if len(statements) != 1:
                break
            found.append(line)
    return "\n".join(found)
