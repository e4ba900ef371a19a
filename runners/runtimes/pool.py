"""Executing jobs on warm workers, as many at once as there are callers."""

import ast
import json
import signal
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path

import msgspec

from ledger.runners.machine_trouble import (
    MachineError,
    confirmed,
    is_kill,
    require_room,
    symptom_in,
)
from ledger.runners.pool import WorkerPool
from ledger.runners.runtimes.install import supervisor_python
from ledger.runners.runtimes.normalize import normalize
from ledger.runners.sandboxes.channel import Channel, WorkerError
from ledger.runners.sandboxes.process import ProcessSandbox
from ledger.runners.sandboxes.sandbox import Command, Sandbox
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
    """Workers for the runtimes in `prefixes`, each given as a folder or an interpreter's file.

    Without `guard`, forbidden effects are neither refused nor reported. The programs may then
    do anything, so each Python or Node.js program gets a new process. `caught` finds an error that
    a program caught and reported itself, which the machine may have caused like any other.
    """

    def __init__(
        self,
        prefixes: Mapping[str, Path],
        sandbox: Sandbox | None = None,
        *,
        guard: bool = True,
        hash_seed: int = 0,
        caught: Callable[[Observation], str] = lambda observation: "",
    ) -> None:
        self._caught = caught
        self.sandbox, self._guard = sandbox or ProcessSandbox(), guard
        self._environment = ENVIRONMENT | {"PYTHONHASHSEED": str(hash_seed)}
        self._pools = {
            runtime: WorkerPool(partial(self._start, runtime, place), _RuntimeWorker.require_ready)
            for runtime, place in prefixes.items()
        }

    def execute(self, job: Job) -> Observation:
        """Run a job, and again if the machine may have spoiled it.

        Raises WorkerError if no worker can start, or the pool is closed meanwhile, and MachineError
        if not even an empty program runs.
        """
        return confirmed(
            lambda: self._execute(job),
            failed=lambda observation: observation.exit != 0 or bool(self._caught(observation)),
            is_doubtful=self._is_doubtful,
            require_health=lambda: self._require_health(job.runtime),
        )

    def _is_doubtful(self, observation: Observation) -> bool:
        said = f"{observation.stderr}\n{self._caught(observation)}"
        return is_kill(observation.exit) or "KeyboardInterrupt" in said or bool(symptom_in(said))

    def _require_health(self, runtime: str) -> None:
        if not self.sandbox.isolates:
            require_room("/tmp")
        if self._execute(Job(runtime, "", b"")).exit != 0:
            raise MachineError(f"not even an empty program runs on {runtime}")

    def _execute(self, job: Job) -> Observation:
        language, pool = language_of(job.runtime), self._pools[job.runtime]
        imports = _leading_imports(job.program) if language == "python" and self._guard else ""
        for new in False, True:  # a used worker may have died of something else
            with pool.borrow(lambda worker: worker.imports == imports, new=new) as worker:
                unused = worker.imports is None
                with suppress(WorkerError, msgspec.DecodeError):
                    observation = worker.execute(job, imports)
                    pool.keep(worker)
                    return normalize(language, observation)
            if unused:
                break
        return Observation(-signal.SIGKILL.value)

    def close(self) -> None:
        for pool in self._pools.values():
            pool.close()

    def _start(self, runtime: str, place: Path) -> "_RuntimeWorker":
        language = language_of(runtime)
        # Not resolved: a virtual environment's interpreter is a link, and must be called as that.
        target = interpreter_in(language, place).absolute()
        homes = [place] if place.is_dir() else [t.parent.parent for t in (target, target.resolve())]
        if language == "python" and self._guard:
            python = [str(target)]
        else:
            supervisor, home = supervisor_python(self.sandbox)
            python, homes = [str(supervisor), "-S"], [*homes, home]
        readable = [home for home in dict.fromkeys([*homes, _WORKER.parent]) if home != home.parent]
        mode = "guarded" if self._guard else "unguarded"
        argv = [*python, str(_WORKER), language, str(target), mode]
        channel = self.sandbox.start(Command(argv, self._environment, readable))
        return _RuntimeWorker(runtime, channel)


def interpreter_in(language: str, place: Path) -> Path:
    return place / _TARGETS[language] if place.is_dir() else place


class _RuntimeWorker:
    """Our end of a process that runs `worker.py`, which describes the messages."""

    def __init__(self, runtime: str, channel: Channel) -> None:
        self.imports: str | None = None
        self._runtime, self._channel = runtime, channel

    def require_ready(self) -> None:
        try:
            self.ask({})
        except WorkerError as error:
            raise WorkerError(f"cannot start a worker for {self._runtime}: {error}") from None

    def execute(self, job: Job, imports: str) -> Observation:
        if imports != self.imports:
            if self.imports is not None:
                self.ask({})
            if not msgspec.json.decode(self.ask({"imports": imports}))["clean"]:
                self.ask({})
                self.ask({"imports": ""})  # let the program meet that warning or error itself
            self.imports = imports
        message = {"program": job.program, "input": job.input.decode(), "timeout": job.timeout}
        answer = self.ask({**message, "files": job.files}, job.timeout)
        return msgspec.json.decode(answer, type=Observation)

    def ask(self, message: dict[str, object], timeout: float = 0) -> bytes:
        return self._channel.ask(json.dumps(message).encode() + b"\n", timeout + _GRACE_SECONDS)

    def close(self) -> None:
        self._channel.close()


@lru_cache(maxsize=256)
def _leading_imports(program: str) -> str:
    """Return the imports with which a program starts, which a worker may make ahead of time."""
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
