"""Executing jobs on warm workers, as many at once as there are callers."""

import ast
import json
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import msgspec

from ledger.runners.runtimes.normalize import normalize
from ledger.runners.sandboxes.process import ProcessSandbox
from ledger.runners.sandboxes.sandbox import Channel, Command, Sandbox, WorkerError
from ledger.stages.design.runtimes import language_of
from ledger.stages.events.effects import Job, Observation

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
    def __init__(
        self, prefixes: Mapping[str, Path], sandbox: Sandbox | None = None, *, guard: bool = True
    ) -> None:
        """`prefixes` gives, for each `LANGUAGE=...`, a runtime's folder or an interpreter's file.

        Without `guard`, forbidden effects are neither refused nor reported. The programs may then
        do anything, so each Python or Node.js program gets a new process.
        """
        self.sandbox = sandbox or ProcessSandbox()
        self._prefixes, self._guard = prefixes, guard
        self._idle: dict[str, list[_Worker]] = defaultdict(list)
        self._all: set[_Worker] = set()
        self._lock = threading.Lock()

    def execute(self, job: Job) -> Observation:
        """Raises WorkerError if no worker can start, or if the pool is closed meanwhile."""
        language = language_of(job.runtime)
        imports = _leading_imports(job.program) if language == "python" and self._guard else ""
        worker = self._take(job.runtime, imports)
        while True:
            is_new = worker is None
            worker = worker or self._start(job.runtime)
            try:
                observation = worker.execute(job, imports)
                break
            except (WorkerError, msgspec.DecodeError):
                if not self._discard(worker):
                    raise
                if is_new:
                    return Observation(-signal.SIGKILL.value)
                worker = None  # an older one may have died of something else
        with self._lock:
            self._idle[job.runtime].append(worker)
        return normalize(language, observation)

    def close(self) -> None:
        with self._lock:
            workers, self._all = self._all, set()
            self._idle.clear()
        for worker in workers:
            worker.close()

    def _take(self, runtime: str, imports: str) -> "_Worker | None":
        with self._lock:
            if not (idle := self._idle[runtime]):
                return None
            worker = next((worker for worker in idle if worker.imports == imports), idle[0])
            idle.remove(worker)
            return worker

    def _start(self, runtime: str) -> "_Worker":
        command = _command(language_of(runtime), self._prefixes[runtime], self._guard)
        worker = _Worker(self.sandbox.start(command))
        with self._lock:
            self._all.add(worker)
        try:
            worker.ask({})
        except WorkerError as error:
            self._discard(worker)
            raise WorkerError(f"cannot start a worker for {runtime}: {error}") from None
        return worker

    def _discard(self, worker: "_Worker") -> bool:
        """False if closing the pool has done so already."""
        with self._lock:
            if worker not in self._all:
                return False
            self._all.remove(worker)
        worker.close()
        return True


def interpreter_in(language: str, place: Path) -> Path:
    return place / _TARGETS[language] if place.is_dir() else place


def _command(language: str, place: Path, guard: bool) -> Command:
    # Not resolved: a virtual environment's interpreter is a link, and must be called as that.
    target = interpreter_in(language, place).absolute()
    homes = [place] if place.is_dir() else [target.parent.parent, target.resolve().parent.parent]
    if language == "python" and guard:
        python = [str(target)]
    else:
        python = [str(Path(sys.executable).resolve()), "-S"]
        homes.append(Path(sys.base_prefix))
    readable = [home for home in dict.fromkeys([*homes, _WORKER.parent]) if home != home.parent]
    mode = "guarded" if guard else "unguarded"
    return Command([*python, str(_WORKER), language, str(target), mode], ENVIRONMENT, readable)


class _Worker:
    def __init__(self, channel: Channel) -> None:
        self.imports: str | None = None
        self._channel = channel

    def execute(self, job: Job, imports: str) -> Observation:
        if imports != self.imports:
            if self.imports is not None:
                self.ask({})
            if not msgspec.json.decode(self.ask({"imports": imports}))["clean"]:
                self.ask({})
                self.ask({"imports": ""})  # let the program meet that warning or error itself
            self.imports = imports
        message = {"program": job.program, "input": job.input.decode(), "timeout": job.timeout}
        return msgspec.json.decode(
            self.ask({**message, "files": job.files}, job.timeout), type=Observation
        )

    def ask(self, message: dict[str, object], timeout: float = 0) -> bytes:
        return self._channel.ask(json.dumps(message).encode() + b"\n", timeout + _GRACE_SECONDS)

    def close(self) -> None:
        self._channel.close()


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
