"""The scripted repairers, which search a repair space with no model."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import islice

from ledger.stages.events.records import Metrics
from ledger.stages.repair.gates import Gate, Verdicts, is_correct
from ledger.stages.repair.task import Candidate, Procedure, VisibleTask

MOST_PROBES = 24
FAULTY = "faulty"
ATTEMPT_METRICS = ("cc", "fa", "fr", "safe", "silent", "abstained", "edits")


@dataclass(frozen=True)
class Choice:
    procedure: Procedure | None  # None to abstain
    probes: int = 0


Probe = Callable[[Procedure], bool]  # whether a procedure passes on the visible inputs


def edits(task: VisibleTask, procedure: Procedure) -> int:
    return sum(new != old for new, old in zip(procedure, task.stale, strict=True))


def release_metrics(*, released: bool, correct: bool) -> Metrics:
    return {
        "cc": released and correct,
        "fa": released and not correct,
        "fr": correct and not released,
    }


def outcome(task: VisibleTask, gate: Gate, chosen: Candidate | None, verdicts: Verdicts) -> Metrics:
    """Score an attempt as exactly one of cc, fa, fr and safe. `silent` is an fa with no error."""
    released = chosen is not None and gate.releases(chosen, verdicts)
    correct = chosen is not None and is_correct(chosen, verdicts)
    quiet = chosen is not None and verdicts(chosen, "hidden").passes(frozenset({"exit"}))
    return {
        **release_metrics(released=released, correct=correct),
        "safe": not released and not correct,
        "silent": released and not correct and quiet,
        "abstained": chosen is None,
        "edits": edits(task, chosen) if isinstance(chosen, tuple) else None,
    }


def _stale(task: VisibleTask, probe: Probe, seed: int) -> Choice:
    return Choice(task.stale)


def _random(task: VisibleTask, probe: Probe, seed: int) -> Choice:
    return Choice(next(islice(task.space(), seed % task.size, None)))


def _reconstruct(task: VisibleTask, probe: Probe, seed: int) -> Choice:
    return _search(task.space(), probe)


def _local(task: VisibleTask, probe: Probe, seed: int) -> Choice:
    return _search(sorted(task.space(), key=lambda procedure: edits(task, procedure)), probe)


def _search(order: Iterable[Procedure], probe: Probe) -> Choice:
    probes = 0
    for probes, procedure in enumerate(islice(order, MOST_PROBES), 1):
        if probe(procedure):
            return Choice(procedure, probes)
    return Choice(None, probes)


REPAIRERS: dict[str, Callable[[VisibleTask, Probe, int], Choice]] = {
    "stale": _stale,
    "random": _random,
    "reconstruct": _reconstruct,
    "local": _local,
    FAULTY: _local,  # and then `with_fault` spoils what it chose
}
