"""One frozen task, and the executions and verdicts that it calls for."""

from functools import cached_property

import msgspec

from ledger.blobs import Blob
from ledger.strictjson import Json
from stages.effects import Job, Lab, Made, Observation
from stages.frozen import Frozen
from stages.identity import address
from stages.inputs.schema import read_toml, validate
from stages.manifest import Listed
from stages.repair.faults import with_fault
from stages.repair.protocol import RepairProtocol
from stages.repair.task import Candidate, Group, Procedure, Task, VisibleTask, encode_input
from stages.repair.verdicts import Verdict, judge


def settings_of(frozen: Frozen) -> RepairProtocol:
    assert isinstance(frozen.design.protocol, RepairProtocol)
    return frozen.design.protocol


def lock_of(frozen: Frozen) -> str:
    return frozen.manifest.files[frozen.path(settings_of(frozen).lock)].ref


def visible_task(frozen: Frozen, item: Listed) -> VisibleTask:
    return validate(VisibleTask, item.id, frozen.fields(item)["task"])


class Bench:
    def __init__(self, frozen: Frozen, item: Listed, lab: Lab, repeat: int = 0) -> None:
        self.frozen, self.item, self.lab = frozen, item, lab
        self.task = visible_task(frozen, item)
        self._verdicts: dict[tuple[Candidate, Group, bool], Verdict] = {}
        self._written: dict[Group, dict[str, Json]] = {}
        self._timeout = settings_of(frozen).timeout
        sources = [frozen.manifest.files[path].ref for path in item.files]
        self.basis = address(
            [item.id, item.digest, sources, lock_of(frozen), self._timeout, repeat]
        )

    @cached_property
    def whole_task(self) -> Task:
        """As its file has it. Raises UnreadableError while that is sealed."""
        name = self.frozen.name(self.item.files[0])
        return validate(Task, name, read_toml(name, self.frozen.file(name)))

    @cached_property
    def _legacy_program(self) -> str:
        return self.task.program(self.task.stale)

    def inputs(self, group: Group) -> list[dict[str, Json]]:
        if group in self._written:
            return [self._written[group]]
        return (self.whole_task if group == "hidden" else self.task).group(group)

    def adopt(self, input: dict[str, Json]) -> Group:
        """A group for a model's input, named after it so that gates share its verdicts."""
        group = f"written:{Blob.of(encode_input(input)).ref[:32]}"
        self._written[group] = input
        return group

    def job(self, runtime: str, program: str, input: Json) -> Job:
        return Job(runtime, program, encode_input(input), self.task.files, self._timeout)

    def observe(self, runtime: str, procedure: Procedure, group: Group) -> list[Observation]:
        return self._observe(runtime, self.task.program(procedure), group)

    def verdict(self, procedure: Candidate, group: Group, fault: bool = False) -> Verdict:
        if (procedure, group, fault) not in self._verdicts:
            named = procedure if isinstance(procedure, str) else list(procedure)
            key = address(["verdict", self.basis, named, group, *["fault"] * fault])
            verdict = self.lab.once(key, lambda: self._judge(key, procedure, group, fault))
            assert isinstance(verdict, Verdict)
            self._verdicts[procedure, group, fault] = verdict
        return self._verdicts[procedure, group, fault]

    def _observe(self, runtime: str, program: str, group: Group) -> list[Observation]:
        return [
            self.lab.execute(self.job(runtime, program, input), withheld=group == "hidden")
            for input in self.inputs(group)
        ]

    def _judge(self, key: str, procedure: Candidate, group: Group, fault: bool) -> Made:
        task, program = self.task, self.task.program(procedure)
        legacy = self._observe(task.old, self._legacy_program, group)
        observed = self._observe(task.new, with_fault(task, program) if fault else program, group)
        runs = zip(self.inputs(group), observed, legacy, strict=True)
        reasons = [judge(task, *run) for run in runs]
        failed = [list(found) for found in reasons]
        chosen = () if isinstance(procedure, str) else procedure
        verdict = Verdict(self.frozen.stage, key, self.item.id, chosen, group, failed, fault)
        if not any(reasons):
            return Made(verdict)
        seal = self.frozen.seal if group == "hidden" else None
        return Made(verdict, {"reasons": Blob.of(msgspec.json.encode(reasons), seal)})
