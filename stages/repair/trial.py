"""A repair trial: one gate against the whole repair space of one task."""

from functools import cached_property

import msgspec

from ledger.blobs import Blob
from ledger.strictjson import Json
from stages.effects import Job, Lab, Made, Observation
from stages.frozen import Frozen, Trial
from stages.identity import address
from stages.inputs.schema import read_toml, validate
from stages.manifest import Listed
from stages.records import Metrics
from stages.repair.gates import Gate, whole_space
from stages.repair.protocol import RepairProtocol
from stages.repair.task import Group, Procedure, Task, VisibleTask, encode_input
from stages.repair.verdicts import Verdict, judge


def settings_of(frozen: Frozen) -> RepairProtocol:
    assert isinstance(frozen.design.protocol, RepairProtocol)
    return frozen.design.protocol


def lock_of(frozen: Frozen) -> str:
    return frozen.manifest.files[frozen.path(settings_of(frozen).lock)].ref


def gate_of(trial: Trial) -> Gate:
    return Gate(str(trial.condition["gate"]), str(trial.condition.get("check", "assertions")))


def visible_task(frozen: Frozen, item: Listed) -> VisibleTask:
    return validate(VisibleTask, item.id, frozen.fields(item)["task"])


class Bench:
    """One frozen task, and the executions and verdicts that it calls for."""

    def __init__(self, frozen: Frozen, item: Listed, lab: Lab, repeat: int = 0) -> None:
        self.frozen, self.item, self.lab = frozen, item, lab
        self.task = visible_task(frozen, item)
        self._timeout = settings_of(frozen).timeout
        sources = [frozen.manifest.files[path].ref for path in item.files]
        self._basis = address(
            [item.id, item.digest, sources, lock_of(frozen), self._timeout, repeat]
        )

    @cached_property
    def whole_task(self) -> Task:
        """As its file has it. Raises UnreadableError while that is sealed."""
        name = self.frozen.name(self.item.files[0])
        return validate(Task, name, read_toml(name, self.frozen.file(name)))

    def inputs(self, group: Group) -> list[dict[str, Json]]:
        return (self.whole_task if group == "hidden" else self.task).group(group)

    def job(self, runtime: str, program: str, input: Json) -> Job:
        return Job(runtime, program, encode_input(input), self.task.files, self._timeout)

    def observe(self, runtime: str, procedure: Procedure, group: Group) -> list[Observation]:
        program = self.task.program(procedure)
        return [
            self.lab.execute(self.job(runtime, program, input), withheld=group == "hidden")
            for input in self.inputs(group)
        ]

    def verdict(self, procedure: Procedure, group: Group) -> Verdict:
        key = address(["verdict", self._basis, list(procedure), group])
        verdict = self.lab.once(key, lambda: self._judge(key, procedure, group))
        assert isinstance(verdict, Verdict)
        return verdict

    def _judge(self, key: str, procedure: Procedure, group: Group) -> Made:
        task = self.task
        legacy = self.observe(task.old, task.stale, group)
        observed = self.observe(task.new, procedure, group)
        runs = zip(self.inputs(group), observed, legacy, strict=True)
        reasons = [judge(task, *run) for run in runs]
        failed = [list(found) for found in reasons]
        verdict = Verdict(self.frozen.stage, key, self.item.id, procedure, group, failed)
        if not any(reasons):
            return Made(verdict)
        seal = self.frozen.seal if group == "hidden" else None
        return Made(verdict, {"reasons": Blob.of(msgspec.json.encode(reasons), seal)})


def run(frozen: Frozen, trial: Trial, lab: Lab) -> Metrics:
    bench = Bench(frozen, trial.item, lab, trial.repeat)
    return whole_space(bench.task, gate_of(trial), bench.verdict)
