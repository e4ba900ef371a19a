"""The gates of an earlier stage, applied to models' first answers in arm T."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ledger.audit.repair.results import CompletedTrial, Results, is_whole_space, trials_on
from ledger.audit.repair.tables import captioned, rate, row, totals
from ledger.audit.tables import Table
from ledger.stages.repair.gates import CHECKS, CONTRACT, Gate, release_metrics
from ledger.stages.repair.verdicts import Verdict
from ledger.stages.repair.written import InputsWritten


@dataclass
class _RecordedGate:
    gate: Gate
    writer: str | None  # the model, if the gate has written inputs
    label: str  # of the writer
    trials: dict[str, CompletedTrial] = field(default_factory=dict)  # each task's first repeat

    @property
    def covered(self) -> set[str]:
        """Return the tasks with a valid written input."""
        written = (e.record for trial in self.trials.values() for e in trial.used(InputsWritten))
        return {r.item for r in written if any(found.dropped is None for found in r.screened)}

    def applied(self, answers: Sequence[CompletedTrial]) -> list[CompletedTrial]:
        judged = []
        for answer in answers:
            trial = self.trials.get(answer.task.id)
            # A procedure is places in menus, so it means nothing in a task that has been edited.
            if trial is None or trial.task.task != answer.task.task:
                continue
            released = correct = False
            if (procedure := answer.first.record.procedure) is not None:
                # The gate's input groups, with any that a model wrote.
                groups = {event.record.inputs for event in trial.used(Verdict)} - {"hidden"}
                verdicts = (trial.task.verdict(procedure, group) for group in sorted(groups))
                released = all(verdict.passes(CHECKS[self.gate.check]) for verdict in verdicts)
                correct = answer.task.verdict(procedure, "hidden").passes(CONTRACT)
            metrics = release_metrics(released=released, correct=correct)
            judged.append(replace(answer, metrics=metrics, judged_by=(trial,)))
        return judged


def tables(results: Results, earlier: Sequence[Results]) -> list[Table]:
    sources = [one for one in earlier if one.menu == results.menu and is_whole_space(one.frozen)]
    if not sources or all(gate.inputs != "T" for gate in results.gates):
        return []
    gates, answers = _recorded_gates(sources), _first_answers(results)
    return [_every_gate(gates, answers), *_matrix(gates, answers)]


def _first_answers(results: Results) -> dict[str, list[CompletedTrial]]:
    """Return each model's first answers. One that several trials share counts once."""
    found: dict[str, dict[int, CompletedTrial]] = {model: {} for model in results.models}
    for attempt in trials_on(results.counted):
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
        for trial in trials_on(source.tasks):
            recorded = found[trial.gate, "" if trial.gate in source.gates else trial.model + stage]
            recorded.trials.setdefault(trial.task.id, trial)
    return list(found.values())


def _every_gate(gates: Sequence[_RecordedGate], answers: dict[str, list[CompletedTrial]]) -> Table:
    rows = []
    for model, own in answers.items():
        for recorded in gates:
            if recorded.gate.author != "repairer" or recorded.writer == model:
                judged = recorded.applied(own)
                labels = model, recorded.gate.label, recorded.label
                rows.append(row(judged, *labels, len(judged), *totals(judged, "cc", "fa", "fr")))
    return captioned("offline", ["Model", "Gate", "Inputs by", "Answers", "CC", "FA", "FR"], rows)


def _matrix(gates: list[_RecordedGate], answers: dict[str, list[CompletedTrial]]) -> list[Table]:
    blind = [recorded.gate for recorded in gates if recorded.gate.author == "writer"]
    if not blind:
        return []
    # The default check before others, then W before G, then the most inputs.
    gate = max(blind, key=lambda gate: (gate.check == "assertions", gate.inputs))
    writers = [recorded for recorded in gates if recorded.gate == gate]
    common = set.intersection(*(writer.covered for writer in writers))
    rows = []
    for subset, kept in ("all", None), ("covered by all writers", common):
        for writer in writers:
            judged = [
                writer.applied([a for a in own if kept is None or a.task.id in kept])
                for own in answers.values()
            ]
            used = [attempt for own in judged for attempt in own]
            tasks, rates = {a.task.id for a in used}, (rate(own, "fa") for own in judged)
            rows.append(row(used, subset, writer.label, len(tasks), *rates))
    columns = ["On", "Writer", "Tasks", *(f"FA of {model}" for model in answers)]
    return [captioned("matrix", columns, rows, gate=gate.label)]
