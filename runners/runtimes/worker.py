"""A warm worker: executes one program after another, none of which sees what another did.

    python worker.py LANGUAGE TARGET MODE

TARGET is the interpreter, or for SQLite the library. MODE is `guarded` or `unguarded`.

Messages are lines of JSON. The first names imports to make ahead of time, and is answered with
whether that was free of side effects. Jobs follow, each answered with an observation. An empty
message drops the imports and starts over.

For Python programs this file and `inside/` run on the runtime under study, so they keep to Python
3.7 and the standard library. They import little, since every page of memory slows a fork.
"""

from __future__ import annotations

import sys

_FRESH_MODULES = set(sys.modules)

import json  # noqa: E402

_JSON_MODULES = {name: sys.modules[name] for name in sys.modules if name not in _FRESH_MODULES}

import gc  # noqa: E402
import os  # noqa: E402
import re  # noqa: E402

if __name__ == "__main__":
    # A sandbox shows this folder alone, so the packages above it are stood in for.
    for _name in "ledger", "ledger.runners", "ledger.runners.runtimes":
        sys.modules[_name] = type(sys)(_name)
        sys.modules[_name].__path__ = [os.path.dirname(__file__)]
    del sys.path[0]

from ledger.runners.runtimes.inside import containment  # noqa: E402
from ledger.runners.runtimes.inside.executor import Executor  # noqa: E402
from ledger.runners.runtimes.inside.workspace import Message, Workspace, remove  # noqa: E402


class Worker:
    def __init__(self, language: str, target: str, guarded: bool, scratch: str) -> None:
        self.requests = open(os.dup(0), "rb")  # noqa: SIM115
        self.replies = open(os.dup(1), "wb")  # noqa: SIM115
        untrusted = os.environ.pop("LEDGER_CONTAINED", None) == "1"
        self.workspace = Workspace(scratch, language, target, reuse=not untrusted)
        contained = untrusted and containment.is_private()
        self.cleaner = containment.SandboxCleaner() if contained else None
        kind: type[Executor]
        if language == "node":
            from ledger.runners.runtimes.inside import node

            kind = node.WarmNode if guarded and not untrusted else node.FreshNode
        elif language == "sqlite":
            from ledger.runners.runtimes.inside import sqlite

            kind = sqlite.SqliteLibrary if sqlite.is_library(target) else sqlite.SqliteShell
        else:
            from ledger.runners.runtimes.inside import cpython

            kind = cpython.ForkedPython if guarded else cpython.FreshPython
        self.executor = kind(self.workspace, target, guarded, self.requests.fileno())

    def serve(self) -> bool:
        """Serve until told to start over (True) or until the caller is gone (False)."""
        if self.cleaner:
            self.cleaner.adopt_orphans()
            self.executor.on_end = self.cleaner.kill_strays
        try:
            for number, line in enumerate(iter(self.requests.readline, b"")):
                message = json.loads(line)
                if not message:
                    self.reply({})
                    return True
                self.reply(self.execute(message) if number else self.warm_up(message["imports"]))
            return False
        finally:
            self.executor.close()

    def reply(self, message: Message) -> None:
        self.replies.write(json.dumps(message).encode() + b"\n")
        self.replies.flush()

    def warm_up(self, imports: str) -> Message:
        """Leave `sys.modules` as a new interpreter's would be after `imports`."""
        kept = _JSON_MODULES if re.search(r"(?m)^import (\w+, )*json\b", imports) else {}
        for name in set(sys.modules) - _FRESH_MODULES - set(kept):
            del sys.modules[name]
        self.workspace.reset_streams(b"")
        for descriptor in range(3):
            os.dup2(self.workspace.streams[descriptor], descriptor)
        try:
            exec(imports, {"__name__": "__main__"})
        except BaseException:
            return {"clean": False}
        sys.stdout.flush()
        sys.stderr.flush()
        gc.freeze()
        return {"clean": not any(os.fstat(stream).st_size for stream in self.workspace.streams)}

    def execute(self, job: Message) -> Message:
        try:
            return self.executor.execute(job)
        finally:
            if self.cleaner:
                self.cleaner.empty_temporary_folders()


def main(language: str, target: str, mode: str) -> None:
    scratch = os.path.realpath("/tmp") + "/ledger-" + os.urandom(8).hex()
    os.mkdir(scratch, 0o700)
    try:
        worker, again = Worker(language, target, mode == "guarded", scratch), True
        gc.collect()
        gc.freeze()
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
        remove(scratch)


if __name__ == "__main__":
    main(*sys.argv[1:])
