"""Folding the WAL into `ledger.db`, so that a copy of that one file has every event.

SQLite does so itself only when the last connection closes, which a server or a notebook puts off.
"""

import atexit
import os
import sqlite3
import weakref
from contextlib import closing, suppress

from ledger import files
from ledger.idle import IdleTimer
from ledger.store import BUSY_SECONDS, Store, is_writable

IDLE_SECONDS = 2.0
_READER_MILLISECONDS = 500  # how long a writer waits for a reader that still needs the WAL

_written: "weakref.WeakSet[Store]" = weakref.WeakSet()


def fold(store: Store) -> None:
    """Empty the WAL, as far as readers allow. The events are durable either way, so no error."""
    with store.lock, suppress(sqlite3.Error, OSError):
        path, execute = store.file(), store.connection.execute
        if path is None or not os.path.getsize(f"{path}-wal") or not is_writable(path):
            return
        if store.connection.in_transaction:
            return
        with closing(files.FolderLock(path.parent)) as lock:
            if not lock.try_acquire():
                return  # whoever holds it folds the WAL when it has finished
            execute(f"PRAGMA busy_timeout = {_READER_MILLISECONDS if store in _written else 0}")
            try:
                execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
            finally:
                execute(f"PRAGMA busy_timeout = {1000 * BUSY_SECONDS}")


def fold_when_idle(store: Store) -> IdleTimer:
    """Return the timer that a writer touches at each commit. The WAL is also folded at exit."""
    _written.add(store)
    return IdleTimer(IDLE_SECONDS, lambda: fold(store))


@atexit.register
def _fold_all() -> None:
    for store in list(_written):
        if store.lock.acquire(timeout=1):  # a daemon thread may hold it for good
            try:
                fold(store)
            finally:
                store.lock.release()


os.register_at_fork(after_in_child=_written.clear)  # a connection must not cross a fork
