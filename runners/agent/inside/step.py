"""One step of an agent, inside its sandbox: lay the workspace out, act, and say what changed.

It answers each line of JSON with one. A sandbox shows this folder alone, so it imports only the
standard library.
"""

import json
import os
import resource
import select
import signal
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

Node = list[str]  # its kind, and its content

SHOWN_BYTES = 16_000
MEMORY_BYTES = 2 << 30
MOST_FILES = 20_000
_EPOCH = 1_600_000_000  # files get times from here on, in the order in which they last changed
_PATH = ["/usr/local/bin", "/usr/bin", "/bin"]


class TmpFolder:
    """The folder that the agent knows as /tmp. With no isolation it is a new one of our own."""

    def __init__(self, contained: bool) -> None:
        self.contained = contained
        own = os.path.join(os.path.realpath("/tmp"), f"ledger-{os.urandom(8).hex()}")
        self.top = "/tmp" if contained else own
        self.root = f"{self.top}/workspace"
        self.programs = f"{self.top}/.programs"
        os.makedirs(self.programs, 0o700)
        self._preexisting = set(os.listdir(self.top))  # with the sandbox's mounts
        os.mkdir(self.root)

    def lay_out(self, nodes: dict[str, Node]) -> None:
        for age, (name, (kind, content)) in enumerate(nodes.items()):
            path = os.path.normpath(os.path.join(self.root, name))
            folder = path if kind == "folder" else os.path.dirname(path)
            os.makedirs(self.resolve(folder), exist_ok=True)
            if kind == "link":
                os.symlink(self.top + content[4:] if content[:5] == "/tmp/" else content, path)
            elif kind != "folder":
                with open(self.resolve(path), "wb") as file:
                    file.write(os.fsencode(content))
                os.chmod(path, 0o755 if kind == "program" else 0o644)
                os.utime(path, (_EPOCH + age, _EPOCH + age))

    def resolve(self, path: str) -> str:
        real = os.path.realpath(path)
        if not (self.contained or f"{real}/".startswith(f"{self.top}/")):
            raise PermissionError(0, "It is outside the workspace")
        return real

    def as_agent_sees(self, text: str) -> str:
        return text.replace(self.top, "/tmp")

    def snapshot(self, most_bytes: int) -> dict[str, Node]:
        """Return all files but pipes and sockets. Raise OverflowError if they are too large."""
        nodes: dict[str, Node] = {}
        for path, status in self._walk(self.top):
            name, mode = os.path.relpath(path, self.root), status.st_mode
            most_bytes -= status.st_size * stat.S_ISREG(mode)
            if most_bytes < 0 or len(nodes) > MOST_FILES:
                raise OverflowError
            if stat.S_ISLNK(mode):
                nodes[name] = ["link", self.as_agent_sees(os.readlink(path))]
            elif stat.S_ISDIR(mode) and name != ".":
                nodes[name] = ["folder", ""]
            elif stat.S_ISREG(mode):
                os.chmod(path, mode | 0o400)
                with open(path, "rb") as file:
                    nodes[name] = ["program" if mode & 0o100 else "file", os.fsdecode(file.read())]
        return {name: node for name, node in nodes.items() if _is_text(name)}

    def remove(self) -> None:
        if not self.contained:
            self._preexisting = set()
            for path, status in reversed(list(self._walk(self.top))):
                (os.rmdir if stat.S_ISDIR(status.st_mode) else os.unlink)(path)
            os.rmdir(self.top)

    def _walk(self, folder: str) -> Iterator[tuple[str, os.stat_result]]:
        for name in sorted(os.listdir(folder)):
            if folder != self.top or name not in self._preexisting:
                yield (path := f"{folder}/{name}"), (status := os.lstat(path))
                if stat.S_ISDIR(status.st_mode):
                    os.chmod(path, 0o700)
                    yield from self._walk(path)


class OutputExcerpt:
    """The start and the end of an output of any length."""

    def __init__(self) -> None:
        self._head, self._tail, self._left_out = b"", b"", 0

    def add(self, chunk: bytes) -> None:
        room = SHOWN_BYTES // 2 - len(self._head)
        self._head, tail = self._head + chunk[:room], self._tail + chunk[room:]
        self._tail = tail[-SHOWN_BYTES // 2 :]
        self._left_out += len(tail) - len(self._tail)

    def __bytes__(self) -> bytes:
        gap = f"\n[{self._left_out:,} bytes left out]\n" if self._left_out else ""
        return self._head + gap.encode() + self._tail


def shell(
    tmp: TmpFolder, command: str, timeout: float, own_python: bool, output: OutputExcerpt
) -> int | None:
    """Run a command, then kill all that it started. Return its exit status, or None on timeout."""
    for name in "python", "python3":
        os.symlink(sys.executable, f"{tmp.programs}/{name}")
    path = [tmp.programs, *_PATH] if own_python else [*_PATH, tmp.programs]
    program = "bash" if any(os.path.exists(f"{folder}/bash") for folder in _PATH) else "sh"
    child = subprocess.Popen(
        [program, "-c", "--", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        cwd=tmp.root,
        env={**os.environ, "PATH": ":".join(path), "HOME": tmp.top, "TMPDIR": tmp.top},
        start_new_session=True,
    )
    assert child.stdout is not None
    deadline, watched = time.monotonic() + timeout, [0, child.stdout.fileno()]
    try:
        while time.monotonic() < deadline:
            ended = child.poll() is not None
            patience = 0 if ended else 0.02 if watched[1:] else 0.001
            ready = select.select(watched, [], [], patience)[0]
            if 0 in ready:  # the caller says nothing during a step, so it is gone
                raise EOFError
            if not ready and ended:
                break
            if ready and (chunk := os.read(ready[0], 1 << 16)):
                output.add(chunk)
            elif ready:
                watched.pop()
        return child.poll()
    finally:
        with suppress(OSError):
            os.killpg(child.pid, signal.SIGKILL)
        child.wait()


def use_file(tmp: TmpFolder, kind: str, arguments: dict[str, str]) -> bytes:
    path = tmp.resolve(os.path.join(tmp.root, arguments["path"]))
    if kind == "list":
        names = sorted(entry.name + "/" * entry.is_dir() for entry in os.scandir(path))
        return os.fsencode("\n".join(names))
    if os.path.exists(path) and not (os.path.isfile(path) or os.path.isdir(path)):
        raise OSError(0, "It is no regular file")
    if kind == "read":
        with open(path, "rb") as file:
            return file.read(64 << 20)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    with open(path, "wb") as target:
        return f"Wrote {target.write(arguments['content'].encode()):,} bytes.".encode()


def perform(
    tmp: TmpFolder, request: dict[str, Any], own_python: bool, most_bytes: int
) -> dict[str, Any]:
    tmp.lay_out(request["workspace"])
    before, output, status, note = tmp.snapshot(2 * most_bytes), OutputExcerpt(), None, ""
    arguments, timeout = request["arguments"], request["timeout"]
    try:
        if request["kind"] != "shell":
            output.add(use_file(tmp, request["kind"], arguments))
        elif (status := shell(tmp, arguments["command"], timeout, own_python, output)) is None:
            note = f"\n[stopped at the time limit of {timeout:g} seconds]"
    except (OSError, ValueError) as error:
        note = f"{arguments.get('path', 'the shell')}: {getattr(error, 'strerror', None) or error}"
    try:
        now = tmp.snapshot(most_bytes)
    except (OverflowError, OSError, RecursionError):
        now = before
        note += "\n[its files were too many or too large to keep, and are undone]"
    changes = {name: now.get(name) for name in before | now if before.get(name) != now.get(name)}
    text = tmp.as_agent_sees(bytes(output).decode(errors="replace")) + note
    return {"text": text, "exit": status, "failed": bool(note), "changes": changes}


def _is_text(name: str) -> bool:
    return name.encode(errors="replace").decode() == name


def main(python: str, most_bytes: str) -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))
    contained = os.environ.pop("LEDGER_CONTAINED", None) == "1"
    for request in map(json.loads, sys.stdin.buffer):
        tmp = TmpFolder(contained)
        try:
            result = perform(tmp, request, python == "ours", int(most_bytes))
        finally:
            tmp.remove()
        print(json.dumps(result), flush=True)
        if contained:  # only the sandbox's end clears all that a step can leave in it
            return


if __name__ == "__main__":
    main(*sys.argv[1:])
