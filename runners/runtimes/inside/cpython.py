"""Python programs: in a fork of the worker, which has made their imports, or in a new process."""

from __future__ import annotations

import gc
import os
import sys

from ledger.runners.runtimes.inside.executor import Executor
from ledger.runners.runtimes.inside.workspace import EFFECTS, Message

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Callable

_FORBIDDEN = {
    "network": "socket.connect socket.bind socket.sendto socket.getaddrinfo socket.gethostbyname",
    "process": "subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn os.kill",
}
_EFFECT_OF = {event: effect for effect, events in _FORBIDDEN.items() for event in events.split()}
# Audit events that change files, and which of their arguments are paths.
_WRITES = {"os.remove": (0,), "os.rmdir": (0,), "os.mkdir": (0,), "os.truncate": (0,)}
_WRITES.update({"os.chmod": (0,), "os.rename": (0, 1), "os.link": (1,), "os.symlink": (1,)})  # type: ignore[dict-item]
_WATCHED = {"open", *_EFFECT_OF, *_WRITES}
_warnings = __import__("_warnings")


class FreshPython(Executor):
    def run(self, job: Message) -> int:
        os.execv(self.target, [self.target, self.workspace.program])


class ForkedPython(Executor):
    _source: str | None = None
    _code: CodeType | None = None

    def execute(self, job: Message) -> Message:
        if job["program"] != self._source:
            self._source, self._code = job["program"], self._compile(job["program"])
        return super().execute(job)

    def _compile(self, source: str) -> CodeType | None:
        """Compile once for all of a program's inputs. Return None on any warning or error."""
        if len(source) > 20_000 or "coding" in "".join(source.split("\n", 2)[:2]):
            return None  # the one may crash the compiler, and the other imports a codec
        _warnings.filters.insert(0, ("error", None, Warning, None, 0))
        try:
            return compile(source.encode(), self.workspace.program, "exec", dont_inherit=True)
        except Exception:
            return None
        finally:
            del _warnings.filters[0]

    def run(self, job: Message) -> int:
        """Do as `python PATH` does, but for the slow parts of shutting down."""
        path = self.workspace.program
        main = sys.modules["__main__"] = type(sys)("__main__")
        main.__dict__.update(__file__=path, __builtins__=sys.modules["builtins"])
        sys.argv[:] = [path]
        sys.path.insert(0, self.workspace.root)
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(_guard(self.workspace.root))
        status = 0
        try:
            code = self._code or compile(
                job["program"].encode("utf-8", "surrogatepass"), path, "exec", dont_inherit=True
            )
            exec(code, main.__dict__)
        except SystemExit as stop:
            status = (stop.code or 0) if isinstance(stop.code, (int, type(None))) else 1
            if not isinstance(stop.code, (int, type(None))):
                print(stop.code, file=sys.stderr)
        except BaseException as error:
            _report(error)
            status = 1
        if "threading" in sys.modules:
            sys.modules["threading"]._shutdown()
        if "atexit" in sys.modules:
            sys.modules["atexit"]._run_exitfuncs()
        # Closes, and so flushes, the files that the program left open. Finalisers may use globals,
        # so modules, classes and functions go last.
        names = main.__dict__
        for name in [n for n, v in names.items() if not (callable(v) or type(v) is type(sys))]:
            names.pop(name, None)
        names.clear()
        gc.collect()
        for stream in sys.stdout, sys.stderr:
            if stream and not stream.closed:
                stream.flush()
        return status & 0xFF


def _report(error: BaseException) -> None:
    """Print an uncaught error, if possible without frames: they are slow, and are not kept."""
    kind = type(error)
    if (
        sys.excepthook is sys.__excepthook__
        and error.__cause__ is None
        and (error.__context__ is None or error.__suppress_context__)
        and kind.__module__ != "__main__"
        and not isinstance(error, SyntaxError)
        and not hasattr(error, "__notes__")
        and not hasattr(error, "exceptions")
    ):
        module = "" if kind.__module__ == "builtins" else kind.__module__ + "."
        try:
            message = str(error)
            sys.stderr.write(module + kind.__qualname__ + (message and ": " + message) + "\n")
            return
        except Exception:
            pass
    frames = error.__traceback__ and error.__traceback__.tb_next
    sys.excepthook(kind, error.with_traceback(frames), frames)


def _guard(root: str) -> Callable[[str, tuple[Any, ...]], None]:
    """Return an audit hook that reports and refuses forbidden effects. It is no sandbox."""
    writing = os.O_WRONLY | os.O_RDWR

    def outside(path: Any) -> bool:
        if isinstance(path, int):
            return False
        real = os.path.realpath(os.fsdecode(path))
        return real != os.devnull and not real.startswith(root + "/")

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _WATCHED:
            return
        effect = _EFFECT_OF.get(event)
        paths = (0,) if event == "open" and arguments[2] & writing else _WRITES.get(event, ())
        if any(outside(arguments[index]) for index in paths):
            effect = "write outside"
        if effect:
            os.write(EFFECTS, effect.encode() + b"\n")
            raise PermissionError("forbidden effect: " + effect)

    return hook
