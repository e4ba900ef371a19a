"""A model's recorded attempts, and counts and rates over them."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from ledger.audit.repair.results import Results, TaskResults, selections, task_mean
from ledger.audit.tables import Cell, TrialSelection
from ledger.stages.design.frozen import Trial
from ledger.stages.events.history import Logged
from ledger.stages.events.records import Metrics, TrialFinished
from ledger.stages.repair.answers import FREE, Answered
from ledger.stages.repair.gates import Gate
from ledger.stages.repair.roles import model_of
from ledger.stages.repair.task import Group
from ledger.stages.repair.trial import gate_of
from ledger.stages.repair.verdicts import Verdict

OUTCOMES = ("cc", "fa", "fr")


@dataclass(frozen=True)
class RecordedAttempt:
    task: TaskResults
    trial: Trial
    outcome: TrialFinished
    metrics: Metrics  # the outcome's, unless it has been judged anew
    judged_by: tuple[tuple[TaskResults, TrialFinished], ...] = ()  # trials of earlier stages

    @property
    def model(self) -> str:
        return model_of(self.trial)

    @property
    def gate(self) -> Gate:
        return gate_of(self.trial)

    @property
    def free(self) -> bool:
        return self.trial.condition.get("answer") == FREE

    @property
    def first(self) -> Logged[Answered]:
        answers = self.task.used_by(self.outcome, Answered)
        return next(answer for answer in answers if answer.record.turn == "first")

    @property
    def final(self) -> Logged[Answered]:
        """Return the revision, or the first answer if there is none or it was rejected."""
        answers = self.task.used_by(self.outcome, Answered)
        revised = (a for a in answers if a.record.turn == "revision" and not a.record.rejected)
        return next(revised, self.first)

    def verdicts(self, answer: Logged[Answered]) -> dict[Group, Logged[Verdict]]:
        """Return an answer's verdicts by input group: none for an abstention or a rejection."""
        return {
            event.record.inputs: event
            for event in self.task.used_by(self.outcome, Verdict)
            if event.record.procedure == answer.record.procedure
            and (not self.free or self._ran(event.record, answer))
        }

    def _ran(self, verdict: Verdict, answer: Logged[Answered]) -> bool:
        """Return whether a verdict is on this free-form program, as only its executions show."""
        return any(
            run.record.runtime == self.task.task.new
            and run.blobs["program"] == answer.blobs["program"]
            for run in self.task.executions(verdict)
        )


def attempts_on(tasks: Sequence[TaskResults]) -> list[RecordedAttempt]:
    return [
        RecordedAttempt(task, trial, outcome, outcome.metrics)
        for task in tasks
        for trial, outcome in task.finished
    ]


def trials_of(attempts: Sequence[RecordedAttempt]) -> list[TrialSelection]:
    return selections(used for a in attempts for used in [(a.task, a.outcome), *a.judged_by])


def by_arm(
    results: Results, attempts: Sequence[RecordedAttempt]
) -> Iterator[tuple[list[Cell], list[RecordedAttempt]]]:
    """Yield the labels and attempts, if any, of each planned model, arm and kind of answer."""
    groups = defaultdict(list)
    for attempt in attempts:
        groups[attempt.model, attempt.gate, attempt.free].append(attempt)
    forms = results.frozen.design.factors.get("answer", ["full"])
    for model in results.models:
        for free in sorted({form == FREE for form in forms}):
            for gate in results.gates + results.written_gates:
                form = "free-form" if free else "menu"
                yield [model, gate.label, form], groups[model, gate, free]


def counts(attempts: Sequence[RecordedAttempt], *metrics: str) -> list[Cell]:
    """Sum each metric over the attempts. With no attempts a sum is None, and not 0."""
    return [
        sum(int(attempt.metrics[metric] or 0) for attempt in attempts) if attempts else None
        for metric in metrics
    ]


def mean_rate(attempts: Sequence[RecordedAttempt], metric: str) -> float | None:
    per_task = defaultdict(list)
    for attempt in attempts:
        per_task[attempt.task.item.id].append(attempt.metrics[metric])
    return task_mean(per_task.values())
