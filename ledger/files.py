"""Files outside the database: where they live, and how they are written and locked."""

import os
import secrets
import weakref
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from ledger.errors import InputError, StorageError

_NETWORK_FILE_SYSTEMS = frozenset(
    {"nfs", "nfs4", "cifs", "smb3", "smbfs", "afpfs", "afs", "9p", "ceph", "lustre", "gpfs"}
    | {"beegfs", "webdav", "davfs", "glusterfs", "sshfs", "s3fs", "gcsfuse", "rclone"}
)


def home() -> Path:
    """Where this user's keys, runtimes and caches live."""
    if chosen := os.environ.get("LEDGER_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_data_path("prereg-ledger", appauthor=False)


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn the system's errors into ours."""
    try:
        yield
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error


@contextmanager
def replacing(path: Path, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write a file so that a crash leaves the old content or the new, never a part."""
    partial = path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")
    try:
        with writing(path):
            with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(path)
            sync_folder(path.parent)
    finally:
        with suppress(OSError):  # a read-only disk refuses even when there is nothing to remove
            partial.unlink()


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Make a folder and its parents so that they outlast a power cut, as their files will."""
    with writing(folder):
        for place in reversed((folder, *folder.parents)):
            if not place.is_dir():
                place.mkdir(mode, exist_ok=True)
                sync_folder(place.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


class FolderLock:
    """An exclusive lock on a folder, between processes. A holder's death releases it.

    This is flock(2) on an open descriptor: waiters sleep instead of polling, and taking the lock
    costs a microsecond, where the locking libraries cost as much as a whole append.
    """

    def __init__(self, folder: Path) -> None:
        import fcntl  # POSIX only, and reading a study needs no lock

        self._fcntl = fcntl
        self._descriptor = os.open(folder, os.O_RDONLY)
        self.close = weakref.finalize(self, os.close, self._descriptor)
        self.close.atexit = False  # other work at exit may still need the lock

    def try_acquire(self) -> bool:
        try:
            self._fcntl.flock(self._descriptor, self._fcntl.LOCK_EX | self._fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        return True

    def __enter__(self) -> None:
        self._fcntl.flock(self._descriptor, self._fcntl.LOCK_EX)

    def __exit__(self, *_: object) -> None:
        self._fcntl.flock(self._descriptor, self._fcntl.LOCK_UN)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    with closing(FolderLock(folder)) as lock, lock:
        yield


def require_local(folder: Path) -> None:
    """Refuse a network file system: SQLite's WAL needs memory that all its writers share."""
    import psutil

    place = folder.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if place.is_relative_to(m.mountpoint)]
    # Of two mounts at one place the later hides the earlier.
    mount = max(reversed(mounts), key=lambda m: len(m.mountpoint), default=None)
    if mount and mount.fstype.removeprefix("fuse.") in _NETWORK_FILE_SYSTEMS:
        raise InputError(
            f"{folder} is on a network file system ({mount.fstype}), where SQLite can lose "
            "writes; keep the study on a local disk, and share it with `ledger export`"
        )
