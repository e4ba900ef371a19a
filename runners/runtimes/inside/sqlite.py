"""SQL scripts: run in a new database, with the input as `:input`, printing rows as `a|b`."""

from __future__ import annotations

import ctypes as c
import os
import re

from ledger.runners.runtimes.inside.executor import Executor
from ledger.runners.runtimes.inside.workspace import EFFECTS, Message, Workspace

_ROW, _DONE, _ATTACH = 100, 101, 24
_OWN_DATABASE = re.compile(rb"|:memory:|\w[\w .-]*")  # no folder, and no URI
_AUTHORIZER = c.CFUNCTYPE(c.c_int, c.c_void_p, c.c_int, c.c_char_p, *[c.c_void_p] * 3)
_CALLS = "prepare_v2 bind_parameter_count bind_text step column_count finalize errcode close"


def is_library(target: str) -> bool:
    return bool(re.search(r"\.(so|dylib)(\.\d+)*$", target))


class SqliteLibrary(Executor):
    def __init__(self, workspace: Workspace, target: str, guarded: bool, requests: int) -> None:
        super().__init__(workspace, target, guarded, requests)
        lib = self._lib = c.CDLL(target)
        lib.sqlite3_errmsg.restype = lib.sqlite3_column_text.restype = c.c_char_p
        for name in _CALLS.split():
            getattr(lib, "sqlite3_" + name)  # looked up once, and not in every child
        # Never used here, so each child gets a new, empty copy.
        self._db, self._authorizer = c.c_void_p(), _AUTHORIZER(_authorize)
        lib.sqlite3_open(b":memory:", c.byref(self._db))
        if guarded:
            lib.sqlite3_set_authorizer(self._db, self._authorizer, None)

    def run(self, job: Message) -> int:
        script, input = job["program"].encode("utf-8", "surrogatepass"), job["input"].encode()
        lib, db, statement, rest = self._lib, self._db, c.c_void_p(), c.c_char_p(script)
        while rest.value:
            if lib.sqlite3_prepare_v2(db, rest, -1, c.byref(statement), c.byref(rest)) != 0:
                break
            for index in range(lib.sqlite3_bind_parameter_count(statement)):
                lib.sqlite3_bind_text(statement, index + 1, input, len(input), None)
            while statement and lib.sqlite3_step(statement) == _ROW:
                columns = range(lib.sqlite3_column_count(statement))
                cells = [lib.sqlite3_column_text(statement, column) for column in columns]
                os.write(1, _row(cells, exact=not self.guarded))
            if lib.sqlite3_finalize(statement) != 0:
                break
        failed = lib.sqlite3_errcode(db) not in (0, _ROW, _DONE)
        if failed:
            os.write(2, b"Error: " + lib.sqlite3_errmsg(db) + b"\n")
        lib.sqlite3_close(db)  # or an attached database would keep its journal
        return int(failed)


class SqliteShell(Executor):
    """The `sqlite3` program. Its safe mode is the only guard that it has, and reports nothing."""

    def run(self, job: Message) -> int:
        text = "CAST(x'" + job["input"].encode().hex() + "' AS TEXT)"
        with open("../script.sql", "w", encoding="utf-8") as script:
            script.write(".parameter init\n")
            script.write(f"INSERT INTO temp.sqlite_parameters VALUES (':input', {text});\n")
            script.write(job["program"] + "\n")
        os.dup2(os.open("../script.sql", os.O_RDONLY), 0)
        options = ["-batch", "-bail", "-init", os.devnull] + ["-safe"] * self.guarded
        os.execv(self.target, [self.target, *options, ":memory:"])


def _row(cells: list[bytes | None], exact: bool) -> bytes:
    """Format a row as the shell does. A user's own script is compared as text, so there `exact`
    keeps NULL apart from the empty string, and a cell's own `|` apart from the next cell."""
    if exact and len(cells) > 1:
        cells = [cell and re.sub(rb"([\\|])", rb"\\\1", cell) for cell in cells]
    return b"|".join(b"\\N" * exact if cell is None else cell for cell in cells) + b"\n"


def _authorize(_: object, action: int, file: bytes | None, *rest: object) -> int:
    # The name is None if the script computes it.
    if action == _ATTACH and (file is None or not _OWN_DATABASE.fullmatch(file)):
        os.write(EFFECTS, b"write outside\n")
        return 1
    return 0
