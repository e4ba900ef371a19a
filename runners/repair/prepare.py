"""Writing the files that a repair design needs before its freeze: its menus and its lock."""

import json
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path, PurePosixPath

import msgspec

from ledger import InputError, files
from ledger.machine import cores
from ledger.runners.engine.runner import RunOptions
from ledger.runners.progress import Progress
from ledger.runners.runtimes.install import extend, install, this_platform
from ledger.runners.runtimes.pool import Pool
from ledger.runners.threads import in_threads
from ledger.stages.design.runtimes import Lock
from ledger.stages.design.schema import read_design
from ledger.stages.events.effects import Job, Observation
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.text import read_bytes
from ledger.stages.repair.menus import Growth, Menus, visible_digest
from ledger.stages.repair.operators import candidates
from ledger.stages.repair.protocol import RepairProtocol
from ledger.stages.repair.task import VisibleTask
from ledger.stages.repair.verdicts import judge

_MOST_TRIED = 400  # candidates for each field
_SECONDS = 2  # a candidate that needs longer on a typical input is taken to loop


def grow(path: Path, large: int, hard: int, options: RunOptions) -> tuple[Path, Menus]:
    """Write the design's menus file. A task that has not changed keeps what it has."""
    design, source = read_design(path), DesignFolder(path)
    protocol = design.protocol
    if not isinstance(protocol, RepairProtocol):
        raise InputError(f"{path}: the {protocol.kind} protocol has no menus to grow")
    read = protocol.read_tasks(source)
    lock = protocol.take_lock(source, read)
    target = source.path(source.name(protocol.menus, "menus"))
    tasks = {PurePosixPath(name).stem: task for name, task in read.items()}
    before = Menus.parse(str(target), read_bytes(target)) if target.exists() else None
    grown = {}
    if before and (before.seed, before.large, before.hard) == (design.seed, large, hard):
        digests = {name: visible_digest(task) for name, task in tasks.items()}
        grown = {name: old for name, old in before.tasks.items() if old.task == digests.get(name)}
    pending = [name for name in tasks if name not in grown]
    needed = sorted({runtime for name in pending for runtime in (tasks[name].old, tasks[name].new)})
    prefixes = {runtime: install(runtime, lock, options.progress) for runtime in needed}
    sandbox = options.choose_sandbox(protocol.pinned_image(lock))
    with (
        closing(Pool(prefixes, sandbox)) as pool,
        options.progress.task("Growing menus", len(tasks), len(grown)) as step,
    ):

        def grow_one(name: str) -> tuple[str, Growth]:
            return name, grow_task(tasks[name], pool, design.seed, large, hard)

        for name, growth in in_threads(grow_one, pending, options.workers or cores()):
            grown[name] = growth
            step()
    menus = Menus(seed=design.seed, large=large, hard=hard, tasks=dict(sorted(grown.items())))
    with files.replacing(target) as file:
        file.write(json.dumps(menus.model_dump(), indent=1, ensure_ascii=False).encode() + b"\n")
    return target, menus


def grow_task(task: VisibleTask, pool: Pool, seed: int, large: int, hard: int) -> Growth:
    """Add mutated fragments to a task's menus, without looking at hidden inputs. With k fields each
    gains 1/k² as many, as the space is their product."""
    stale, share = task.fragments(task.stale), len(task.fields) ** 2

    def observe(runtime: str, changed: dict[str, str]) -> list[Observation]:
        """Run the typical inputs. Return nothing if one fails, has a forbidden effect or varies."""
        program, inputs = task.fill(stale | changed), map(msgspec.json.encode, task.inputs.typical)
        jobs = [Job(runtime, program, input, task.files, _SECONDS) for input in inputs]
        observed = []
        for job in jobs:
            observed.append(pool.execute(job))
            if observed[-1].exit != 0 or observed[-1].effects:
                return []
        return observed if pool.execute(jobs[0]) == observed[0] else []

    def runs_cleanly(field: str, fragment: str) -> bool:
        return any(observe(runtime, {field: fragment}) for runtime in (task.new, task.old))

    def matches_legacy(field: str, fragment: str) -> bool:
        observed = observe(task.new, {field: fragment})
        runs = zip(task.inputs.typical, observed, legacy, strict=False)
        return bool(observed) and all("legacy" not in judge(task, *run) for run in runs)

    legacy, added, distractors = observe(task.old, {}), {}, {}
    for field in task.menus:
        stream = islice(candidates(task, field, seed), _MOST_TRIED)
        # Both filters draw on one stream, so no fragment is in both menus.
        added[field] = list(islice(filter(partial(runs_cleanly, field), stream), large // share))
        plausible = filter(partial(matches_legacy, field), stream)
        distractors[field] = list(islice(plausible, hard // share))
    return Growth(task=visible_digest(task), large=added, hard=distractors)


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
