"""Pinning the runtimes that a design's tasks name, and its image."""

from collections.abc import Sequence
from pathlib import Path

from ledger import InputError, files
from ledger.runners.progress import Progress
from ledger.runners.runtimes.install import extend, this_platform
from ledger.stages.design.runtimes import Lock
from ledger.stages.design.schema import read_design
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.text import read_bytes
from ledger.stages.repair.protocol import RepairProtocol


def lock_runtimes(design: Path, platforms: Sequence[str], progress: Progress) -> tuple[Path, Lock]:
    """Add what the design's lock file lacks, for these platforms or else for this machine's."""
    protocol = read_design(design).protocol
    if not isinstance(protocol, RepairProtocol):
        raise InputError(f"{design}: the {protocol.kind} protocol has no runtimes to lock")
    source = DesignFolder(design)
    runtimes = [name for t in protocol.read_tasks(source).values() for name in (t.old, t.new)]
    path = source.path(source.name(protocol.lock, "protocol.lock"))
    lock = before = Lock.parse(str(path), read_bytes(path)) if path.exists() else Lock()
    for platform in platforms or [this_platform()]:
        lock = extend(lock, runtimes, platform, progress)
    if protocol.image and protocol.image not in lock.images:
        from ledger.runners.sandboxes.docker import pin  # the SDK is slow to import

        images = lock.images | {protocol.image: pin(protocol.image)}
        lock = Lock(runtimes=lock.runtimes, images=images)
    if lock != before:
        with files.replacing(path) as file:
            file.write(lock.text().encode())
    return path, lock
