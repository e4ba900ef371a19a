"""A program's folder and streams, which are set up before it runs and read afterwards."""

from __future__ import annotations

import binascii
import os
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, TypeAlias

Message: TypeAlias = "dict[str, Any]"  # such as a job or an observation

OUTPUT_LIMIT = 1 << 20  # for stdout, stderr and each file
MOST_FILES = 200
EFFECTS = 62  # the descriptor to which a guard reports, high so as not to shift a program's own
HARNESS = os.path.dirname(os.path.dirname(__file__))
SUFFIXES = {"python": "py", "node": "js", "sqlite": "sql"}


class Workspace:
    def __init__(self, scratch: str, language: str, target: str, reuse: bool) -> None:
        self.root = scratch + "/run"
        self.program = self.root + "/program." + SUFFIXES[language]
        self.folder, self.home = self.root + "/work", self.root + "/tmp"
        os.environ["HOME"] = os.environ["TMPDIR"] = self.home
        # Standard input, output and error, then EFFECTS. Files, so that nothing can block on them.
        self.streams = [_unnamed_file(scratch) for _ in range(4)]
        self._scratch, self._reuse = scratch, reuse
        self._source = b""
        self._clean_state: list[object] | None = None  # of folders that hold only the program
        runtime = os.path.dirname(os.path.dirname(target))
        names = (self.root, "/sandbox/"), (runtime, "/runtime/"), (HARNESS, "/harness/")
        self._path_aliases = [(path + "/", name) for path, name in names if path.count("/") > 1]

    def prepare(self, job: Message) -> None:
        source = job["program"].encode("utf-8", "surrogatepass")
        if not self._is_untouched():
            remove(self.root)
            for folder in self.root, self.folder, self.home:
                os.mkdir(folder)
            _write(self.program, source)
        elif source != self._source:
            os.unlink(self.program)
            _write(self.program, source)
        for name, text in job["files"].items():
            path = os.path.join(self.folder, name)
            os.makedirs(os.path.dirname(path), exist_ok=True)
            _write(path, text.encode("utf-8", "surrogatepass"))
        self._source = source
        self._clean_state = self._state() if self._reuse and not job["files"] else None
        self.reset_streams(job["input"].encode())

    def reset_streams(self, input: bytes) -> None:
        for stream in self.streams:
            if not self._reuse:  # flags and locks stay with an open file
                new = _unnamed_file(self._scratch)
                os.dup2(new, stream, inheritable=False)
                os.close(new)
            os.ftruncate(stream, 0)
            os.lseek(stream, 0, os.SEEK_SET)
        os.pwrite(self.streams[0], input, 0)

    def observe(self, status: int | str) -> Message:
        stdout, stderr, effects = map(_read, self.streams[1:])
        files = self._files_left()
        largest = max(map(len, [stdout, stderr, *files.values()]))
        if len(files) > MOST_FILES or largest >= OUTPUT_LIMIT:
            status, stdout, stderr, files = "output limit", stdout[:1000], b"", {}
        return {
            "exit": status,
            "stdout": self._text(stdout),
            "stderr": self._text(stderr),
            "files": {self._text(os.fsencode(n)): self._text(files[n]) for n in sorted(files)},
            "effects": sorted(set(self._text(effects).splitlines())),
        }

    def _is_untouched(self) -> bool:
        """Return whether the folders can be reused. Remaking them costs as much as a program."""
        try:
            return self._clean_state is not None and self._state() == self._clean_state
        except OSError:
            return False

    def _state(self) -> list[object]:
        # Times alone would do, but for file systems whose clock is coarse.
        state: list[object] = []
        for path in self.root, self.folder, self.home, self.program:
            found = os.lstat(path)
            state += found.st_ino, found.st_mode, found.st_mtime_ns, found.st_ctime_ns
            if stat.S_ISDIR(found.st_mode):
                state.append(os.listdir(path))
            elif stat.S_ISREG(found.st_mode):
                state.append(_content(path))
        return state

    def _files_left(self) -> dict[str, bytes]:
        found: dict[str, bytes] = {}
        folders = [] if os.path.islink(self.folder) else [self.folder]
        while folders and len(found) <= MOST_FILES:
            try:
                entries = list(os.scandir(folders.pop()))
            except OSError:
                continue
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    folders.append(entry.path)
                elif len(found) <= MOST_FILES:
                    try:
                        if not entry.is_file(follow_symlinks=False):
                            raise OSError
                        content = _content(entry.path)
                    except OSError:
                        content = b"(not a readable, regular file)"
                    found[entry.path[len(self.folder) + 1 :]] = content
        return found

    def _text(self, content: bytes) -> str:
        """Decode the content, and replace the paths that differ between machines."""
        if not content:
            return ""
        try:
            text = content.decode()
        except UnicodeDecodeError:
            return "base64:" + binascii.b2a_base64(content, newline=False).decode()
        for path, name in self._path_aliases:
            text = text.replace(path, name)
        return text


def remove(path: str) -> None:
    """Remove a file or a tree, even if a program took its own permissions away."""
    try:
        mode = os.lstat(path).st_mode
    except FileNotFoundError:
        return
    if not stat.S_ISDIR(mode):
        os.unlink(path)
        return
    if mode & 0o700 != 0o700:
        os.chmod(path, 0o700)
    for name in os.listdir(path):
        remove(path + "/" + name)
    os.rmdir(path)


def _unnamed_file(scratch: str) -> int:
    try:  # in memory, where there is such a thing
        return os.open("/dev/shm", os.O_RDWR | os.O_TMPFILE, 0o600)
    except (AttributeError, OSError):
        descriptor = os.open(scratch + "/stream", os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        os.unlink(scratch + "/stream")
        return descriptor


def _write(path: str, content: bytes) -> None:
    with open(path, "wb") as file:
        file.write(content)


def _content(path: str) -> bytes:
    with open(path, "rb", buffering=0) as file:
        return _read(file.fileno())


def _read(descriptor: int) -> bytes:
    return os.pread(descriptor, min(os.fstat(descriptor).st_size, OUTPUT_LIMIT), 0)
