"""The scripted repairers, which search a repair space with no model."""

from collections.abc import Callable, Iterable
from itertools import islice

from ledger.stages.repair.gates import edits
from ledger.stages.repair.task import Procedure, VisibleTask

MOST_PROBES = 24
FAULTY = "faulty"
REPAIRERS = ("stale", "random", "reconstruct", "local", FAULTY)


def choose_repair(
    repairer: str, task: VisibleTask, passes: Callable[[Procedure], bool], seed: int
) -> tuple[Procedure | None, int]:
    """Return the repairer's procedure, or None to abstain, and how many it tried on the gate."""
    space: Iterable[Procedure] = task.space()
    if repairer == "stale":
        return task.stale, 0
    if repairer == "random":
        return next(islice(space, seed % task.size, None)), 0
    # The faulty one searches as the local one does, and the evaluator then injects its fault.
    if repairer in ("local", FAULTY):
        space = sorted(space, key=lambda procedure: edits(task, procedure))
    elif repairer != "reconstruct":
        raise ValueError(f"there is no scripted repairer {repairer!r}")
    for probes, procedure in enumerate(islice(space, MOST_PROBES), 1):
        if passes(procedure):
            return procedure, probes
    return None, min(task.size, MOST_PROBES)
