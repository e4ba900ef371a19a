"""One frozen task, and the executions and verdicts that it calls for."""

from functools import cached_property

import msgspec

from ledger import InputError
from ledger.blobs import Blob
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.identity import address
from ledger.stages.design.manifest import RosterEntry
from ledger.stages.events.effects import EffectHandler, EffectResult, Job, Observation
from ledger.stages.inputs.toml import read_toml
from ledger.stages.repair.faults import with_fault
from ledger.stages.repair.protocol import RepairProtocol
from ledger.stages.repair.task import (
    MOST_PROCEDURES,
    Candidate,
    Group,
    Procedure,
    RepairTask,
    VisibleTask,
    encode_input,
)
from ledger.stages.repair.verdicts import Verdict, judge
from ledger.strictjson import Json


def settings_of(frozen: FrozenDesign) -> RepairProtocol:
    assert isinstance(frozen.design.protocol, RepairProtocol)
    return frozen.design.protocol


def lock_of(frozen: FrozenDesign) -> str:
    return frozen.manifest.files[frozen.path(settings_of(frozen).lock)].ref


def visible_task(frozen: FrozenDesign, item: RosterEntry) -> VisibleTask:
    task = frozen.restore(VisibleTask, frozen.fields(item)["task"])
    if task.size > MOST_PROCEDURES or any(f.stale not in f.menu for f in task.fields.values()):
        raise InputError(f"the task {item.id} has menus that no freeze accepts")
    return task


class TaskEvaluator:
    def __init__(
        self, frozen: FrozenDesign, item: RosterEntry, effects: EffectHandler, repeat: int = 0
    ) -> None:
        self.frozen, self.item, self.effects = frozen, item, effects
        self.task = visible_task(frozen, item)
        self._verdicts: dict[tuple[Candidate, Group, bool], Verdict] = {}
        self._written: dict[Group, dict[str, Json]] = {}
        self._timeout = settings_of(frozen).timeout
        sources = [frozen.manifest.files[path].ref for path in item.files]
        self.basis = address(
            [item.id, item.digest, sources, lock_of(frozen), self._timeout, repeat]
        )

    @cached_property
    def whole_task(self) -> RepairTask:
        """The task with its hidden inputs. Raises UnreadableError while that is sealed."""
        name = self.frozen.name(self.item.files[0])
        return self.frozen.restore(RepairTask, read_toml(name, self.frozen.file(name)))

    @cached_property
    def _legacy_program(self) -> str:
        return self.task.program(self.task.stale)

    def inputs(self, group: Group) -> list[dict[str, Json]]:
        if group in self._written:
            return [self._written[group]]
        return (self.whole_task if group == "hidden" else self.task).group(group)

    def adopt(self, input: dict[str, Json]) -> Group:
        """Return a new group for a model's input, named after it so that gates share verdicts."""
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
            verdict = self.effects.once(key, lambda: self._judge(key, procedure, group, fault))
            assert isinstance(verdict, Verdict)
            self._verdicts[procedure, group, fault] = verdict
        return self._verdicts[procedure, group, fault]

    def _observe(self, runtime: str, program: str, group: Group) -> list[Observation]:
        return [
            self.effects.execute(self.job(runtime, program, input), withheld=group == "hidden")
            for input in self.inputs(group)
        ]

    def _judge(self, key: str, procedure: Candidate, group: Group, fault: bool) -> EffectResult:
        task, program = self.task, self.task.program(procedure)
        legacy = self._observe(task.old, self._legacy_program, group)
        observed = self._observe(task.new, with_fault(task, program) if fault else program, group)
        runs = zip(self.inputs(group), observed, legacy, strict=True)
        reasons = [judge(task, *run) for run in runs]
        failed = [list(found) for found in reasons]
        chosen = () if isinstance(procedure, str) else procedure
        verdict = Verdict(self.frozen.stage, key, self.item.id, chosen, group, failed, fault)
        if not any(reasons):
            return EffectResult(verdict)
        seal = self.frozen.seal if group == "hidden" else None
        return EffectResult(verdict, {"reasons": Blob.of(msgspec.json.encode(reasons), seal)})
