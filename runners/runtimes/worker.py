"""A warm worker: executes one program after another, each in a forked process and a new folder.

    python worker.py LANGUAGE TARGET

TARGET is the interpreter, or for SQLite the library. For Python programs this file itself runs
on the runtime under study, so it keeps to Python 3.7 and the standard library.

Messages are lines of JSON. The first names imports to make ahead of time, and is answered with
whether that was free of side effects. Jobs follow, each answered with an observation. An empty
message drops the imports and starts over.
"""

from __future__ import annotations

import sys

_FRESH_MODULES = set(sys.modules)

import atexit  # noqa: E402
import base64  # noqa: E402
import gc  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import re  # noqa: E402
import resource  # noqa: E402
import select  # noqa: E402
import shutil  # noqa: E402
import signal  # noqa: E402
import tempfile  # noqa: E402
import time  # noqa: E402

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, BinaryIO, Callable, NoReturn

OUTPUT_LIMIT = 1 << 20  # for stdout, stderr and each file
MEMORY_LIMIT = 2 << 30
MOST_FILES = 200
EFFECTS = 3  # the descriptor to which a program's guard reports
SUFFIXES = {"python": "py", "node": "js", "sqlite": "sql"}

_FORBIDDEN = {
    "network": "socket.connect socket.bind socket.sendto socket.getaddrinfo socket.gethostbyname",
    "process": "subprocess.Popen os.system os.exec os.fork os.forkpty os.posix_spawn os.kill",
}
_EFFECT_OF = {event: effect for effect, events in _FORBIDDEN.items() for event in events.split()}
# Audit events that change files, and which of their arguments are paths.
_WRITES = {"os.remove": (0,), "os.rmdir": (0,), "os.mkdir": (0,), "os.truncate": (0,)}
_WRITES.update({"os.chmod": (0,), "os.rename": (0, 1), "os.link": (1,), "os.symlink": (1,)})  # type: ignore[dict-item]


class Worker:
    def __init__(self, language: str, target: str, scratch: str) -> None:
        self.language, self.target = language, target
        self.root = os.path.join(scratch, "run")
        self.program = os.path.join(self.root, "program." + SUFFIXES[language])
        self.folder = os.path.join(self.root, "work")
        self.requests = open(os.dup(0), "rb")  # noqa: SIM115
        self.replies = open(os.dup(1), "wb")  # noqa: SIM115
        # Standard input, output and error, then EFFECTS. Files, so that nothing can block on them.
        self.streams: list[BinaryIO] = [tempfile.TemporaryFile(buffering=0) for _ in range(4)]  # noqa: SIM115
        self.sqlite = _load_sqlite(target) if language == "sqlite" else None

    def serve(self) -> bool:
        """Serve until told to start over (True) or until the caller is gone (False)."""
        for number, line in enumerate(iter(self.requests.readline, b"")):
            message = json.loads(line)
            if not message:
                self.reply({})
                return True
            self.reply(self.execute(message) if number else self.warm_up(message["imports"]))
        return False

    def reply(self, message: dict[str, Any]) -> None:
        self.replies.write(json.dumps(message).encode() + b"\n")
        self.replies.flush()

    def warm_up(self, imports: str) -> dict[str, Any]:
        """Leave `sys.modules` as a new interpreter's would be after `imports`."""
        for name in set(sys.modules) - _FRESH_MODULES:
            del sys.modules[name]
        self.reset_streams(b"")
        for descriptor in range(3):
            os.dup2(self.streams[descriptor].fileno(), descriptor)
        try:
            exec(imports, {"__name__": "__main__"})
        except BaseException:
            return {"clean": False}
        sys.stdout.flush()
        gc.collect()
        gc.freeze()
        return {"clean": not any(os.fstat(stream.fileno()).st_size for stream in self.streams)}

    def execute(self, job: dict[str, Any]) -> dict[str, Any]:
        os.makedirs(self.folder)
        os.mkdir(os.path.join(self.root, "tmp"))
        _write(self.program, job["program"])
        for name, text in job["files"].items():
            os.makedirs(os.path.dirname(os.path.join(self.folder, name)), exist_ok=True)
            _write(os.path.join(self.folder, name), text)
        self.reset_streams(job["input"].encode())
        child = os.fork()
        if child == 0:
            self.become_program()
        status = _wait(child, job["timeout"], self.requests)
        stdout, stderr, effects = (_read(stream) for stream in self.streams[1:])
        files = self.files_left()
        if (
            len(files) > MOST_FILES
            or max(map(len, [stdout, stderr, *files.values()])) >= OUTPUT_LIMIT
        ):
            status, stdout, stderr, files = "output limit", stdout[:1000], b"", {}
        _remove(self.root)
        return {
            "exit": status,
            "stdout": self.text(stdout),
            "stderr": self.text(stderr)[-4000:],
            "files": {self.text(os.fsencode(n)): self.text(files[n]) for n in sorted(files)},
            "effects": sorted(set(self.text(effects).splitlines())),
        }

    def reset_streams(self, input: bytes) -> None:
        for stream, content in zip(self.streams, (input, b"", b"", b"")):
            stream.truncate(0)
            os.pwrite(stream.fileno(), content, 0)
            stream.seek(0)

    def files_left(self) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        for folder, _, names in os.walk(self.folder):
            for name in names[: MOST_FILES + 1 - len(found)]:
                path = os.path.join(folder, name)
                try:
                    if os.path.islink(path) or not os.path.isfile(path):
                        raise OSError
                    with open(path, "rb") as file:
                        content = file.read(OUTPUT_LIMIT)
                except OSError:
                    content = b"(not a readable, regular file)"
                found[os.path.relpath(path, self.folder)] = content
        return found

    def text(self, content: bytes) -> str:
        """As text, without what differs between machines and runs: paths and object addresses."""
        try:
            text = content.decode()
        except UnicodeDecodeError:
            return "base64:" + base64.b64encode(content).decode()
        for path, name in (
            (self.root, "/sandbox"),
            (os.path.dirname(os.path.dirname(self.target)), "/runtime"),
            (os.path.dirname(__file__), "/harness"),
        ):
            text = text.replace(path + "/", name + "/") if path.count("/") > 1 else text
        return _ADDRESS.sub(" at 0x0", text)

    def become_program(self) -> NoReturn:
        status = 70
        try:
            os.setsid()
            for descriptor, stream in enumerate(self.streams):
                os.dup2(stream.fileno(), descriptor)
            os.closerange(len(self.streams), 64)
            os.chdir(self.folder)
            os.environ["HOME"] = os.environ["TMPDIR"] = os.path.join(self.root, "tmp")
            resource.setrlimit(resource.RLIMIT_FSIZE, (OUTPUT_LIMIT, OUTPUT_LIMIT))
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            if sys.platform == "linux":
                resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT, MEMORY_LIMIT))
            if self.language == "node":
                guard = os.path.join(os.path.dirname(__file__), "guard.js")
                os.execv(self.target, [self.target, "--require", guard, self.program])
            with open(self.program, "rb") as file:
                source = file.read()
            if self.sqlite:
                status = self.sqlite(source, sys.stdin.buffer.read())
            else:
                status = _run_python(source, self.program, self.root)
        finally:
            os._exit(status)


_ADDRESS = re.compile(r" at 0x[0-9a-f]{6,}")


def _run_python(source: bytes, path: str, root: str) -> int:
    """Do as `python PATH` does, but for the slow parts of shutting down."""
    main = sys.modules["__main__"] = type(sys)("__main__")
    main.__file__ = path
    sys.argv[:] = [path]
    sys.path.insert(0, root)
    if hasattr(sys, "addaudithook"):
        sys.addaudithook(_guard(root))
    status = 0
    try:
        exec(compile(source, path, "exec", dont_inherit=True), main.__dict__)
    except SystemExit as stop:
        status = (stop.code or 0) if isinstance(stop.code, (int, type(None))) else 1
        if not isinstance(stop.code, (int, type(None))):
            print(stop.code, file=sys.stderr)
    except BaseException as error:
        frames = error.__traceback__ and error.__traceback__.tb_next
        sys.excepthook(type(error), error.with_traceback(frames), frames)
        status = 1
    if "threading" in sys.modules:
        sys.modules["threading"]._shutdown()
    atexit._run_exitfuncs()
    main.__dict__.clear()  # closes, and so flushes, the files that the program left open
    gc.collect()
    for stream in sys.stdout, sys.stderr:
        if stream and not stream.closed:
            stream.flush()
    return status & 0xFF


def _guard(root: str) -> Callable[[str, tuple[Any, ...]], None]:
    """Reports and refuses forbidden effects. It watches honest code: it is no sandbox."""
    writing = os.O_WRONLY | os.O_RDWR

    def outside(path: Any) -> bool:
        if isinstance(path, int):
            return False
        real = os.path.realpath(os.fsdecode(path))
        return real != os.devnull and not real.startswith(root + "/")

    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        effect = _EFFECT_OF.get(event)
        paths = (0,) if event == "open" and arguments[2] & writing else _WRITES.get(event, ())
        if any(outside(arguments[index]) for index in paths):
            effect = "write outside"
        if effect:
            os.write(EFFECTS, effect.encode() + b"\n")
            raise PermissionError("forbidden effect: " + effect)

    return hook


def _load_sqlite(library: str) -> Callable[[bytes, bytes], int]:
    """Runs a script in a new database, with the input as `:input`, and prints rows as `a|b`."""
    import ctypes as c

    lib, pointer = c.CDLL(library), c.c_void_p
    lib.sqlite3_errmsg.restype = lib.sqlite3_column_text.restype = c.c_char_p
    row, done, attach = 100, 101, 24

    @c.CFUNCTYPE(c.c_int, pointer, c.c_int, c.c_char_p, pointer, pointer, pointer)  # type: ignore[untyped-decorator]
    def authorize(_: Any, action: int, file: bytes | None, *rest: Any) -> int:
        if action == attach and file not in (b"", b":memory:"):
            os.write(EFFECTS, b"write outside\n")
            return 1
        return 0

    def run(script: bytes, input: bytes) -> int:
        db, statement, rest = pointer(), pointer(), c.c_char_p(script)
        lib.sqlite3_open(b":memory:", c.byref(db))
        lib.sqlite3_set_authorizer(db, authorize, None)
        while (
            rest.value
            and lib.sqlite3_prepare_v2(db, rest, -1, c.byref(statement), c.byref(rest)) == 0
        ):
            for index in range(lib.sqlite3_bind_parameter_count(statement)):
                lib.sqlite3_bind_text(statement, index + 1, input, len(input), None)
            while statement and lib.sqlite3_step(statement) == row:
                columns = range(lib.sqlite3_column_count(statement))
                cells = (lib.sqlite3_column_text(statement, column) or b"" for column in columns)
                os.write(1, b"|".join(cells) + b"\n")
            if lib.sqlite3_finalize(statement) != 0:
                break
        if lib.sqlite3_errcode(db) in (0, row, done):
            return 0
        os.write(2, b"Error: " + lib.sqlite3_errmsg(db) + b"\n")
        return 1

    return run


def _wait(child: int, timeout: float, requests: BinaryIO) -> int | str:
    """How the child ended. Whatever it started ends with it, and it ends with the caller."""
    expired: list[bool] = []
    deadline = time.monotonic() + timeout

    def caller_is_gone() -> bool:
        return bool(select.select([requests], [], [], 0)[0])  # it says nothing during a job

    def expire(*_: object) -> None:
        if not expired and (time.monotonic() >= deadline or caller_is_gone()):
            expired.append(True)
            _kill(os.kill, child)

    signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
    status = os.waitpid(child, 0)[1]
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    _kill(os.killpg, child)
    if caller_is_gone():
        raise EOFError  # an observation would blame the program for it
    if expired:
        return "timeout"
    return os.WEXITSTATUS(status) if os.WIFEXITED(status) else -os.WTERMSIG(status)


def _kill(send: Callable[[int, int], None], target: int) -> None:
    try:  # noqa: SIM105
        send(target, signal.SIGKILL)
    except OSError:
        pass  # it has ended already


def _write(path: str, text: str) -> None:
    with open(path, "wb") as file:
        file.write(text.encode("utf-8", "surrogatepass"))


def _read(stream: BinaryIO) -> bytes:
    return os.pread(stream.fileno(), min(os.fstat(stream.fileno()).st_size, OUTPUT_LIMIT), 0)


def _remove(folder: str) -> None:
    try:
        shutil.rmtree(folder)
    except OSError:  # the program took its own permissions away
        os.chmod(folder, 0o700)
        for parent, names, _ in os.walk(folder):
            for path in (os.path.join(parent, name) for name in names):
                if not os.path.islink(path):
                    os.chmod(path, 0o700)
        shutil.rmtree(folder)


def main(language: str, target: str) -> None:
    del sys.path[0]
    scratch = os.path.realpath(tempfile.mkdtemp(prefix="ledger-"))
    try:
        worker, again = Worker(language, target, scratch), True
        while again:
            child = os.fork()
            if child == 0:
                try:
                    again = worker.serve()
                except BaseException:
                    again = False
                os._exit(0 if again else 1)
            again = os.waitpid(child, 0)[1] == 0
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
