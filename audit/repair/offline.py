"""The gates of an earlier stage, applied to models' first answers in arm T."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ledger.audit.repair.attempts import (
    OUTCOMES,
    RecordedAttempt,
    attempts_on,
    counts,
    mean_rate,
    trials_of,
)
from ledger.audit.repair.results import Results, TaskResults
from ledger.audit.tables import Row, Table
from ledger.stages.events.records import TrialFinished
from ledger.stages.repair.gates import CHECKS, CONTRACT, INPUT_SETS, Gate, release_metrics
from ledger.stages.repair.roles import model_of
from ledger.stages.repair.trial import gate_of
from ledger.stages.repair.written import InputsWritten


@dataclass
class _RecordedGate:
    gate: Gate
    writer: str | None  # the model, if the gate has written inputs
    label: str  # of the writer
    tasks: dict[str, tuple[TaskResults, TrialFinished]] = field(default_factory=dict)
    covered: set[str] = field(default_factory=set)  # the tasks with a valid written input

    @property
    def author(self) -> str | None:
        part = INPUT_SETS[self.gate.inputs].written
        return part.author if part else None

    def applied(self, answers: Sequence[RecordedAttempt]) -> list[RecordedAttempt]:
        judged = []
        for answer in answers:
            if answer.task.item.id not in self.tasks:
                continue
            task, outcome = self.tasks[answer.task.item.id]
            # A procedure is places in menus, so it means nothing in a task that has been edited.
            if task.task != answer.task.task:
                continue
            released = correct = False
            if (procedure := answer.first.record.procedure) is not None:
                checks, groups = CHECKS[self.gate.check], task.groups_of(outcome)
                released = all(task.verdict(procedure, group).passes(checks) for group in groups)
                correct = answer.task.verdict(procedure, "hidden").passes(CONTRACT)
            metrics = release_metrics(released=released, correct=correct)
            judged.append(replace(answer, metrics=metrics, judged_by=((task, outcome),)))
        return judged


def tables(results: Results, earlier: Sequence[Results]) -> list[Table]:
    sources = [
        source
        for source in earlier
        if source.menu == results.menu and "repairer" not in source.frozen.design.factors
    ]
    if not sources or all(gate.inputs != "T" for gate in results.gates):
        return []
    gates, answers = _recorded_gates(sources), _first_answers(results)
    return [_every_gate(gates, answers), *_matrix(gates, answers)]


def _first_answers(results: Results) -> dict[str, list[RecordedAttempt]]:
    """Return each model's first answers. One that several trials share counts once."""
    found: dict[str, dict[int, RecordedAttempt]] = {model: {} for model in results.models}
    for attempt in attempts_on(results.counted):
        if attempt.gate.inputs == "T" and not attempt.free:
            found[attempt.model].setdefault(attempt.first.seq, attempt)
    return {model: list(answers.values()) for model, answers in found.items()}


def _recorded_gates(sources: Sequence[Results]) -> list[_RecordedGate]:
    found: dict[tuple[Gate, str], _RecordedGate] = {}
    several = sum(bool(source.written_gates) for source in sources) > 1
    for source in sources:
        stage = f" ({source.frozen.stage})" if several else ""
        for gate in source.gates:
            found.setdefault((gate, ""), _RecordedGate(gate, None, ""))
        for gate in source.written_gates:
            for model in source.models:
                found[gate, model + stage] = _RecordedGate(gate, model, model + stage)
        for task in source.tasks:
            for trial, outcome in task.finished:
                gate, name = gate_of(trial), task.item.id
                recorded = found[gate, "" if gate in source.gates else model_of(trial) + stage]
                if name not in recorded.tasks:  # of several repeats, the first
                    recorded.tasks[name] = task, outcome
                    for event in task.used_by(outcome, InputsWritten):
                        if any(input.dropped is None for input in event.record.screened):
                            recorded.covered.add(name)
    return list(found.values())


def _every_gate(gates: Sequence[_RecordedGate], answers: dict[str, list[RecordedAttempt]]) -> Table:
    rows: list[Row] = []
    for model, own in answers.items():
        for recorded in gates:
            if recorded.author != "repairer" or recorded.writer == model:
                judged = recorded.applied(own)
                labels = model, recorded.gate.label, recorded.label
                sizes = len(judged), *counts(judged, *OUTCOMES)
                rows.append(([*labels, *sizes], trials_of(judged)))
    return Table.of(
        "offline",
        "Every gate on the same first answers",
        ["Model", "Gate", "Inputs by", "Answers", "CC", "FA", "FR"],
        rows,
        "First answers in arm T on affected test tasks, with no revision. Free-form answers are "
        "left out, since the other gates never ran them.",
    )


def _matrix(
    gates: Sequence[_RecordedGate], answers: dict[str, list[RecordedAttempt]]
) -> list[Table]:
    blind = defaultdict(list)
    for recorded in gates:
        if recorded.author == "writer":
            blind[recorded.gate].append(recorded)
    if not blind:
        return []
    # The default check before others, then W before G, then the most inputs.
    gate = max(blind, key=lambda gate: (gate.check == "assertions", gate.inputs))
    common = set.intersection(*(writer.covered for writer in blind[gate]))
    rows: list[Row] = []
    for subset, kept in ("all", None), ("covered by all writers", common):
        for writer in blind[gate]:
            judged = [
                writer.applied([a for a in own if kept is None or a.task.item.id in kept])
                for own in answers.values()
            ]
            used = [attempt for own in judged for attempt in own]
            tasks, rates = {a.task.item.id for a in used}, (mean_rate(own, "fa") for own in judged)
            rows.append(([subset, writer.label, len(tasks), *rates], trials_of(used)))
    columns = ["On", "Writer", "Tasks", *(f"FA of {model}" for model in answers)]
    note = (
        f"Wrong releases per first answer under {gate.label}. A writer covers a task if it wrote "
        "a valid input for it."
    )
    return [Table.of("matrix", "Writers against repairers", columns, rows, note)]
