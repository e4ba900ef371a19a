"""The tables of a repair stage."""

from collections.abc import Sequence
from dataclasses import dataclass

from audit.accounting import status_of
from audit.statistics.exact import tidy
from audit.statistics.intervals import mean
from audit.tables import Cell, Table, count
from ledger import UnreadableError
from stages.history import History, Stage
from stages.records import Metrics
from stages.repair.gates import Gate
from stages.repair.trial import gate_of


@dataclass(frozen=True)
class Result:
    """One gate on one task."""

    task: str
    runtime: str
    kind: str
    split: str
    gate: Gate
    metrics: Metrics

    @property
    def counts(self) -> bool:
        """Tables are about the affected tasks of the test split."""
        return self.kind != "C" and self.split == "test"


def tables(history: History, stage: Stage) -> list[Table]:
    try:
        results = results_of(stage)
    except UnreadableError:
        return []
    gates = list(dict.fromkeys(map(gate_of, stage.frozen.trials.values())))
    return [_gates(results, gates), _tasks(results, gates)]


def results_of(stage: Stage) -> list[Result]:
    """Repeats add nothing to a whole space, so only the first is taken."""
    results = []
    for name, trial in stage.frozen.trials.items():
        if status_of(stage, name) == "completed" and trial.repeat == 0:
            fields = stage.frozen.fields(trial.item)
            labels = fields["runtime"], fields["class"], fields["split"]
            metrics = stage.outcomes[name].record.metrics
            results.append(Result(trial.item.id, *labels, gate_of(trial), metrics))
    return results


def task_mean(results: Sequence[Result], metric: str) -> float | None:
    values = [value for result in results if (value := result.metrics[metric]) is not None]
    return tidy(mean(values)) if values else None


def _gates(results: list[Result], gates: list[Gate]) -> Table:
    rows: list[list[Cell]] = []
    for gate in gates:
        own = [result for result in results if result.counts and result.gate == gate]
        blocked = sum(bool(result.metrics["stale_blocked"]) for result in own)
        rates = task_mean(own, "fa"), task_mean(own, "fr")
        rows.append([gate.inputs, gate.check, len(own), *rates, blocked if own else None])
    tasks = count(len({result.task for result in results if result.counts}), "affected test task")
    return Table(
        "gates",
        "Release gates over the whole repair space",
        ["Gate", "Check", "Tasks", "FA", "FR", "Stale blocked"],
        rows,
        f"Means over {tasks}. FA: share of wrong procedures released. FR: share of correct ones "
        "blocked. T: typical inputs. E: those and the edge input.",
    )


def _tasks(results: list[Result], gates: list[Gate]) -> Table:
    shown = [gate for gate in gates if gate.check == "assertions"] or gates
    by_task: dict[str, dict[Gate, Result]] = {}
    for result in results:
        by_task.setdefault(result.task, {})[result.gate] = result
    rows: list[list[Cell]] = []
    for task, by_gate in by_task.items():
        first = next(iter(by_gate.values()))
        stale = [
            ("blocked" if by_gate[gate].metrics["stale_blocked"] else "released")
            if gate in by_gate
            else None
            for gate in shown
        ]
        sizes = first.metrics["correct"], first.metrics["procedures"]
        rows.append([task, first.runtime, first.kind, first.split, *sizes, *stale])
    columns = ["Task", "Runtime", "Class", "Split", "Correct", "Procedures"]
    stale_columns = [f"Stale under {gate.inputs}" for gate in shown]
    return Table("tasks", "The tasks", columns + stale_columns, rows, detail=True)
