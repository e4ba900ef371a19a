"""Starting and talking to the process, `worker.py`, in which a user's function runs."""

import json
import os
import shutil
import signal
import site
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from ledger import InputError
from ledger.blobs import to_text
from ledger.runners.clock import awake
from ledger.runners.machine_trouble import MachineError, trouble_behind
from ledger.runners.sandboxes.bubblewrap import BubblewrapSandbox, launch
from ledger.runners.sandboxes.process import end_process, under_reaper
from ledger.runners.sandboxes.sandbox import Command
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.python.code import Function
from ledger.strictjson import Json

_WORKER = Path(__file__).with_name("worker.py")
_KEPT_OUTPUT = 64 << 10
_MOST_OUTPUT = 1 << 30
_LONGEST_MESSAGE = 64 << 20
_IMPORT_SECONDS = 600
_REPEATABLE = {"PYTHONHASHSEED": "0", "PYTHONUTF8": "1"}

# Answers what the function asks of its `trial` argument.
RequestHandler = Callable[[dict[str, Json]], dict[str, Json]]


@dataclass(frozen=True)
class CallResult:
    """What a call returned or why it failed, and what it printed."""

    value: Json = None
    cause: str | None = None  # raised, timeout, crashed or invalid
    error: str = ""
    output: str = ""


@dataclass(frozen=True)
class FunctionCall:
    """A function's name, and the settings with which it is called."""

    function: str
    timeout: float
    reuse_process: bool = False
    leading: Sequence[str] = ()  # the parameters before item, condition and trial


class FunctionProcess:
    """A process with its own copy of the frozen files, which calls the function on request."""

    def __init__(
        self,
        frozen: FrozenDesign,
        call: FunctionCall,
        jail: BubblewrapSandbox | None,
        also: Sequence[str] = (),
    ) -> None:
        """`also` has the manifest's paths of the files that it needs, and trials do not."""
        self._frozen, self._call, self._jail = frozen, call, jail
        self._scratch = Path(tempfile.mkdtemp(prefix="ledger-")).resolve()
        self._root = self._scratch / "files"
        try:
            self._folder = frozen.materialise(self._root, also)
            self._start()
        except BaseException:
            shutil.rmtree(self._scratch, ignore_errors=True)
            raise

    def _start(self) -> None:
        jail = self._jail
        self._pristine = self._listing()
        self._kept = set(self._pristine)
        self._output = (self._scratch / "output").open("a+b", buffering=0)
        self._socket, theirs = socket.socketpair()
        self._reader = self._socket.makefile("rb")
        watched, self._lifeline = socket.socketpair()
        with theirs, watched:
            descriptors = theirs.fileno(), watched.fileno()
            arguments = map(str, [*descriptors, self._scratch, _MOST_OUTPUT])
            argv = [sys.executable, "-PBu", str(_WORKER), *arguments]
            if jail:
                argv = jail.wrap(_confined(argv, self._scratch), [self._root], self._folder)
            else:
                argv = under_reaper(argv, self._scratch)
            start = partial(
                subprocess.Popen,
                argv,
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=self._output,
                stderr=self._output,
                cwd=self._folder,
                env={} if jail else _environment(self._folder),
                start_new_session=True,  # Ctrl-C is for us to handle, and must not fail a trial
            )
            self._process = launch(start) if jail else start()

    def load(self) -> None:
        """Import the function. Raises InputError if that fails, or else MachineError."""
        parameters = [*self._call.leading, "item", "condition", "trial"]
        suspensions = awake.suspensions()
        result = self._import(parameters, _IMPORT_SECONDS)
        if result.cause and (trouble := trouble_behind(result.error, suspensions)):
            last = result.error.rstrip().rpartition("\n")[2]
            raise MachineError(f"{trouble.reason} while {self._call.function} was loading: {last}")
        if result.cause:
            raise InputError(
                f"{self._call.function} cannot be loaded from the frozen files. "
                f"If it needs a file that the freeze did not take, name that in `files`.\n"
                f"{result.error}".rstrip()
            )
        # Files that the import made are there for every trial. Trials that share a process may
        # also change them, as when they append to a log.
        loaded = self._listing()
        self._kept = set(loaded)
        watched = self._pristine if self._call.reuse_process else loaded
        self._pristine = {path: state for path, state in loaded.items() if path in watched}

    def call(self, trial: Trial, leading: Sequence[Json], serve: RequestHandler) -> CallResult:
        facts = {"id": trial.id, "repeat": trial.repeat, "seed": self._frozen.seed(trial)}
        item = self._frozen.fields(trial.item)
        job = {"item": item, "condition": trial.condition, "trial": facts, "before": leading}
        result = self._exchange(job, self._call.timeout, serve, forked=not self._call.reuse_process)
        self._output.truncate(0)  # or what it printed could keep the disk full
        return result

    def restore_files(self) -> bool:
        """Remove the files that a trial made. Return False if that cannot undo all it did."""
        now = self._listing()
        if not self._pristine.items() <= now.items():
            return False
        if self._jail:  # while it lives, it could swap a folder for a link to one of ours
            return now.keys() <= self._kept
        try:
            for path in sorted(now.keys() - self._kept, reverse=True):
                path.rmdir() if now[path] is None else path.unlink()
        except OSError:
            return False
        return True

    def close(self) -> None:
        with suppress(OSError):
            # The watcher knows the trial's process group, and hangs up when it has ended that.
            self._lifeline.shutdown(socket.SHUT_WR)
            self._lifeline.settimeout(1)
            self._lifeline.recv(1)
        if self._process.returncode is None or not self._jail:
            end_process(self._process)
        self._lifeline.close()
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _import(self, parameters: list[str], timeout: float, **environment: str) -> CallResult:
        function = Function.locate(self._call.function, lambda name: (self._folder / name).exists())
        roots = [(self._folder / root).resolve() for root in function.roots]
        setup = {
            "roots": [str(root) for root in roots],
            "modules": [path.stem for root in roots for path in root.glob("*.py")]
            + [path.parent.name for root in roots for path in root.glob("*/__init__.py")],
            "module": function.module,
            "name": function.name,
            "parameters": parameters,
            "environment": environment,
            "seed": self._frozen.design.seed,
            "reuse_process": self._call.reuse_process,
        }
        return self._exchange(setup, timeout, lambda request: {}, forked=False)

    def _exchange(
        self, message: dict[str, Json], timeout: float, serve: RequestHandler, *, forked: bool
    ) -> CallResult:
        self._output.truncate(0)
        heard: dict[str, Json] = {}
        left = timeout
        try:
            self._send(message)
            while "exited" not in heard and (forked or not heard):
                began = awake.seconds()
                self._socket.settimeout(max(left, 0.001))
                line = self._reader.readline(_LONGEST_MESSAGE)
                left -= awake.seconds() - began  # serving a request is not the function's time
                if len(line) == _LONGEST_MESSAGE:
                    return self._failure("crashed", "its result is larger than 64 MiB")
                try:
                    said: Json = json.loads(line) if line else {"exited": self._process.wait()}
                except json.JSONDecodeError:
                    raise
                except ValueError:  # the function lifted Python's limit on digits, and we have not
                    return self._failure("crashed", "it gave an integer of over 4,000 digits")
                if "request" in said:
                    self._send(serve(said["request"]))
                else:
                    heard |= said
        except TimeoutError:
            return self._failure("timeout", f"it did not finish within {timeout:g} seconds")
        except RecursionError:
            return self._failure("crashed", "its result is nested too deeply")
        except (ConnectionError, json.JSONDecodeError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)  # it hangs up a moment before it is seen to end
            heard = {"exited": self._process.poll() or 0}
        if os.fstat(self._output.fileno()).st_size > _MOST_OUTPUT:
            return self._failure("crashed", "it printed more than 1 GiB")
        if "returned" in heard:
            return CallResult(heard["returned"], output=self._printed())
        for cause in heard.keys() & {"raised", "invalid"}:
            return self._failure(cause, heard[cause])
        return self._failure("crashed", f"its process {_ended_by(heard['exited'])}")

    def _send(self, message: dict[str, Json]) -> None:
        self._socket.settimeout(None)
        self._socket.sendall(json.dumps(message).encode() + b"\n")

    def _failure(self, cause: str, error: str) -> CallResult:
        return CallResult(None, cause, self._without_paths(error), self._printed())

    def _printed(self) -> str:
        skipped = max(0, os.fstat(self._output.fileno()).st_size - _KEPT_OUTPUT)
        tail = to_text(os.pread(self._output.fileno(), _KEPT_OUTPUT, skipped))
        return self._without_paths(f"[{skipped:,} bytes left out]\n{tail}" if skipped else tail)

    def _without_paths(self, text: str) -> str:
        """Return `text` without the absolute paths by which a traceback gives away the machine."""
        folders = {str(self._folder), str(self._root), site.getusersitepackages(), *sys.path}
        for folder in sorted(filter(None, folders | {str(_WORKER.parent)}), key=len, reverse=True):
            if folder.count("/") > 1:
                text = text.replace(f"{folder}/", "")
        text = text.replace(str(self._folder), ".").replace(str(self._scratch), "..")
        return text.replace(sys.executable, "python")

    def _listing(self) -> dict[Path, tuple[int, int] | None]:
        states = {path: path.lstat() for path in self._root.rglob("*")}
        return {
            path: None if path.is_dir() and not path.is_symlink() else (s.st_size, s.st_mtime_ns)
            for path, s in states.items()
        }


def _environment(folder: Path) -> dict[str, str]:
    """Return our environment, for its keys and GPUs, with no way back to the working folder."""
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    return inherited | _REPEATABLE | {"PWD": str(folder)}


def _confined(argv: list[str], scratch: Path) -> Command:
    """Return a command that sees this Python and its packages, and nothing else of ours."""
    folders = sys.prefix, sys.base_prefix, site.getusersitepackages(), str(_WORKER.parent)
    present = [Path(folder) for folder in folders if os.path.exists(folder)]
    places = {"HOME": "/tmp", "PATH": os.defpath, "PYTHONUSERBASE": site.getuserbase()}
    return Command(argv, _REPEATABLE | places, [*present, *map(Path.resolve, present), scratch])


def _ended_by(status: int) -> str:
    if status >= 0:
        return f"exited with status {status} before the function returned"
    return f"was killed by signal {-status} ({signal.strsignal(-status)})"
