"""The scripted repairers, which search a repair space with no model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from ledger.stages.repair.gates import edits
from ledger.stages.repair.task import Procedure, VisibleTask

MOST_PROBES = 24
FAULTY = "faulty"


@dataclass(frozen=True)
class Selection:
    procedure: Procedure | None  # None to abstain
    probes: int = 0


Probe = Callable[[Procedure], bool]  # whether a procedure passes on the visible inputs


def _stale(task: VisibleTask, probe: Probe, seed: int) -> Selection:
    return Selection(task.stale)


def _random(task: VisibleTask, probe: Probe, seed: int) -> Selection:
    return Selection(next(islice(task.space(), seed % task.size, None)))


def _reconstruct(task: VisibleTask, probe: Probe, seed: int) -> Selection:
    return _search(task.space(), probe)


def _local(task: VisibleTask, probe: Probe, seed: int) -> Selection:
    return _search(sorted(task.space(), key=lambda procedure: edits(task, procedure)), probe)


def _search(procedures: Iterable[Procedure], probe: Probe) -> Selection:
    probes = 0
    for probes, procedure in enumerate(islice(procedures, MOST_PROBES), 1):
        if probe(procedure):
            return Selection(procedure, probes)
    return Selection(None, probes)


REPAIRERS: dict[str, Callable[[VisibleTask, Probe, int], Selection]] = {
    "stale": _stale,
    "random": _random,
    "reconstruct": _reconstruct,
    "local": _local,
    FAULTY: _local,  # and then `with_fault` spoils what it chose
}
