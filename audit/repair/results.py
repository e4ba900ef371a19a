"""A repair stage's results, task by task."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import msgspec

from ledger import UnreadableError
from ledger.audit.analysis.accounting import status_of
from ledger.audit.analysis.provenance import of_trials
from ledger.audit.statistics.exact import tidy
from ledger.audit.statistics.intervals import mean
from ledger.audit.tables import Cell, TrialSelection
from ledger.events import Record
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.design.manifest import RosterEntry
from ledger.stages.design.schema import MODEL
from ledger.stages.events.history import History, Known, Logged, Stage, narrowed
from ledger.stages.events.records import Executed, Metrics, TrialFinished
from ledger.stages.repair.evaluator import settings_of, visible_task
from ledger.stages.repair.gates import CONTRACT, INPUT_SETS, Gate, is_correct
from ledger.stages.repair.protocol import RepairProtocol, Role
from ledger.stages.repair.task import Candidate, Group, Procedure, VisibleTask
from ledger.stages.repair.trial import gate_of
from ledger.stages.repair.verdicts import Verdict
from ledger.strictjson import Json

_LONGEST_REASON = 200


@dataclass
class TaskResults:
    history: History
    stage: Stage
    frozen: FrozenDesign
    item: RosterEntry
    finished: list[tuple[Trial, TrialFinished]] = field(default_factory=list)

    @cached_property
    def labels(self) -> dict[str, Json]:
        return self.frozen.fields(self.item)

    @cached_property
    def task(self) -> VisibleTask:
        return visible_task(self.frozen, self.item)

    @property
    def is_counted(self) -> bool:
        """Return whether rates include this task: an affected one in the test split."""
        return bool(self.labels["class"] != "C" and self.labels["split"] == "test")

    def metrics(self, gate: Gate, **levels: str) -> list[Metrics]:
        return [outcome.metrics for outcome in self.outcomes(gate, **levels)]

    def outcomes(self, gate: Gate, **levels: str) -> list[TrialFinished]:
        """Return the outcome of each repeat with this gate and these further levels."""
        return [
            outcome
            for trial, outcome in self.finished
            if gate_of(trial) == gate and levels.items() <= trial.condition.items()
        ]

    @cached_property
    def _by_seq(self) -> dict[int, Logged[Record]]:
        seqs = {seq for _, outcome in self.finished for seq in outcome.uses}
        return {seq: self.history.event(seq) for seq in sorted(seqs)}

    @property
    def used(self) -> list[Logged[Record]]:
        return list(self._by_seq.values())

    def used_by(self, outcome: TrialFinished, kind: type[Known]) -> list[Logged[Known]]:
        events = (self._by_seq[seq] for seq in outcome.uses)
        return [narrowed(event, event.record) for event in events if isinstance(event.record, kind)]

    def groups_of(self, outcome: TrialFinished) -> tuple[Group, ...]:
        """Return the input groups of a trial's gate, with any that a model wrote."""
        groups = {event.record.inputs for event in self.used_by(outcome, Verdict)}
        return tuple(sorted(groups - {"hidden"}))

    def executions(self, verdict: Verdict) -> list[Logged[Executed]]:
        events = map(self.history.event, verdict.uses)
        return [narrowed(e, e.record) for e in events if isinstance(e.record, Executed)]

    @cached_property
    def events(self) -> dict[tuple[Candidate, Group], Logged[Verdict]]:
        return {
            (event.record.procedure, event.record.inputs): narrowed(event, event.record)
            for event in self.used
            if isinstance(event.record, Verdict) and not event.record.fault
        }

    def verdict(self, procedure: Candidate, group: Group) -> Verdict:
        return self.events[procedure, group].record

    @cached_property
    def wrong(self) -> list[Procedure]:
        return [p for p in self.task.space() if not is_correct(p, self.verdict)]

    def has_distractor(self, procedure: Procedure) -> bool:
        distractors = self.labels.get("distractors", {})
        chosen = self.task.fragments(procedure).items()
        return any(fragment in distractors.get(name, ()) for name, fragment in chosen)

    def lookalikes(self, inputs: str) -> int:
        """Count the wrong procedures that act just like a correct one on these visible inputs."""
        wrong = set(self.wrong)
        seen = {p: tuple(self._observations(p, inputs)) for p in self.task.space()}
        right = {observed for procedure, observed in seen.items() if procedure not in wrong}
        return sum(seen[procedure] in right for procedure in wrong)

    def _observations(self, procedure: Procedure, inputs: str) -> Iterator[str]:
        for group in INPUT_SETS[inputs].authored:
            for event in self.executions(self.verdict(procedure, group)):
                if event.record.runtime == self.task.new:
                    yield event.blobs.get("observation", "")


@dataclass(frozen=True)
class Results:
    """The results of a stage's tasks that have a completed trial."""

    menu: str
    frozen: FrozenDesign
    gates: list[Gate]  # on the tasks' own inputs
    written_gates: list[Gate]
    tasks: list[TaskResults]

    @classmethod
    def of(cls, history: History, stage: Stage, frozen: FrozenDesign) -> "Results":
        tasks: dict[str, TaskResults] = {}
        for name, trial in frozen.trials.items():
            if status_of(stage, name) == "completed":
                item = trial.item
                task = tasks.setdefault(item.id, TaskResults(history, stage, frozen, item))
                task.finished.append((trial, stage.outcomes[name].record))
        gates = list(dict.fromkeys(map(gate_of, frozen.trials.values())))
        written = [gate for gate in gates if INPUT_SETS[gate.inputs].written]
        authored = [gate for gate in gates if gate not in written]
        return cls(settings_of(frozen).menu, frozen, authored, written, list(tasks.values()))

    @property
    def models(self) -> list[str]:
        return [str(level) for level in self.frozen.design.factors.get(MODEL, ())]

    @property
    def counted(self) -> list[TaskResults]:
        return [task for task in self.tasks if task.is_counted]

    @property
    def main_gates(self) -> list[Gate]:
        """Return the gates with the default check, or all gates if none has it."""
        return [gate for gate in self.gates if gate.check == "assertions"] or self.gates


def with_baselines(history: History, stage: Stage) -> list[Results]:
    """Return the results of a whole-space stage's baselines, recursively, and then its own."""
    found: dict[str, Results] = {}

    def visit(stage: Stage, frozen: FrozenDesign) -> None:
        protocol = frozen.design.protocol
        whole = isinstance(protocol, RepairProtocol) and protocol.role == "gates"
        if stage.name not in found and whole and "repairer" not in frozen.design.factors:
            for name in frozen.design.baselines:
                visit(history.stages[name], history.baseline(frozen, name).frozen)
            found[stage.name] = Results.of(history, stage, frozen)

    visit(stage, stage.frozen)
    return list(found.values())


def built_on(history: History, stage: Stage, role: Role) -> list[Results]:
    """Return the results of this role's stages in `builds_on`, as `stage` committed to them."""
    found = []
    for name in dict.fromkeys(stage.frozen.design.builds_on):
        frozen = history.stages[name].version_at(stage.versions[-1].seq).frozen
        protocol = frozen.design.protocol
        if isinstance(protocol, RepairProtocol) and protocol.role == role:
            found.append(Results.of(history, history.stages[name], frozen))
    return found


def selections(used: Iterable[tuple[TaskResults, TrialFinished]]) -> list[TrialSelection]:
    """Return selections of exactly these trials, which may be of several stages."""
    stages, trials = {}, defaultdict(list)
    for task, outcome in used:
        stages[task.stage.name] = task.stage
        trials[task.stage.name].append(outcome.trial)
    return [one for name, stage in stages.items() for one in of_trials(stage, trials[name])]


def rate_selections(
    tasks: Sequence[TaskResults], *gates: Gate, **levels: str
) -> list[TrialSelection]:
    """Select the trials that `rate` and `total` read, given the same arguments."""
    return selections((t, o) for t in tasks for gate in gates for o in t.outcomes(gate, **levels))


def task_mean(per_task: Iterable[Iterable[float | None]]) -> float | None:
    """Return the mean over tasks of each task's own mean, or None if no task has a value."""
    defined = ([float(value) for value in values if value is not None] for values in per_task)
    means = [mean(values) for values in defined if values]
    return tidy(mean(means)) if means else None


def rate(tasks: Sequence[TaskResults], gate: Gate, metric: str, **levels: str) -> float | None:
    return task_mean([m[metric] for m in task.metrics(gate, **levels)] for task in tasks)


def total(tasks: Sequence[TaskResults], gate: Gate, metric: str, **levels: str) -> int | None:
    """Sum a metric over the trials. If none ran, return None and not 0."""
    values = [metrics[metric] for task in tasks for metrics in task.metrics(gate, **levels)]
    return sum(int(value or 0) for value in values) if values else None


def first_breach(frozen: FrozenDesign, event: Logged[Verdict]) -> list[Cell]:
    """Return a hidden verdict's event number, its first failed contract check, and the reason."""
    index, check = next(
        (index, check)
        for index, failed in enumerate(event.record.failed)
        for check in failed
        if check in CONTRACT
    )
    try:
        why = str(msgspec.json.decode(frozen.read(event.blobs["reasons"]))[index][check])
    except UnreadableError:
        why = "(sealed or redacted)"
    except (LookupError, TypeError, msgspec.MsgspecError):
        why = "(no reason is recorded)"
    return [event.seq, check, why[:_LONGEST_REASON] + "…" * (len(why) > _LONGEST_REASON)]
