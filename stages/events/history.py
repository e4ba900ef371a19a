"""A verified log, folded into what has happened to each stage."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from math import inf
from typing import Generic, TypeVar

import msgspec

from ledger import Event, InputError, Problem, UnreadableError, VerificationError, VerifiedLog
from ledger.blobs import Ref, Seal
from ledger.errors import NewerError
from ledger.events import KeyRotated, Record, Redacted, Restored, Stamped
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.design.looks import LAST_LOOK, units_at
from ledger.stages.design.workload import Workload
from ledger.stages.events import records
from ledger.stages.events.calls import CallEvent, Calls
from ledger.stages.events.gate import WriterReplied
from ledger.stages.events.records import Observed
from ledger.stages.events.script import ScriptFinished
from ledger.stages.events.types import record_type
from ledger.stages.inputs.text import choices

R = TypeVar("R", bound=Record, covariant=True)
Known = TypeVar("Known", bound=Record)


class Logged(msgspec.Struct, Generic[R], frozen=True, gc=False):
    seq: int
    time: str
    record: R
    blobs: dict[str, Ref]


@dataclass(frozen=True)
class Version:
    """A stage's design between one freeze or amendment and the next."""

    number: int  # from 1
    event: Logged[records.StageFrozen]
    frozen: FrozenDesign

    @property
    def seq(self) -> int:
        return self.event.seq

    @property
    def reason(self) -> str | None:
        record = self.event.record
        return record.reason if isinstance(record, records.StageAmended) else None


@dataclass
class Stage:
    name: str
    first_freeze: bytes  # the hash of that event
    versions: list[Version] = field(default_factory=list)
    starts: dict[str, list[int]] = field(default_factory=dict)  # by trial
    outcomes: dict[str, Logged[records.TrialFinished]] = field(default_factory=dict)  # by trial
    effects: dict[str, int] = field(default_factory=dict)  # by key
    runs: list[Logged[records.RunStarted]] = field(default_factory=list)
    deviations: list[Logged[records.StageDeviated]] = field(default_factory=list)
    imports: list[Logged[records.ResultsImported]] = field(default_factory=list)
    calls: Calls = field(default_factory=Calls)
    revealed: int | None = None
    looks: list[Logged[records.StageLooked]] = field(default_factory=list)
    not_needed: frozenset[str] = frozenset()  # the trials that an early stop spared
    scripts: dict[int, Logged[ScriptFinished]] = field(default_factory=dict)  # by version

    @property
    def frozen(self) -> FrozenDesign:
        """The design as it stands now."""
        return self.versions[-1].frozen

    @property
    def sealed(self) -> bool:
        return self.revealed is None and any(v.frozen.manifest.seal for v in self.versions)

    @property
    def unavailable(self) -> list[str]:
        """The component versions that the stage has used, and that this release does not have."""
        return sorted({label for v in self.versions for label in v.frozen.unavailable})

    def unavailable_for(self, trial: str) -> list[str]:
        """Return the unavailable components that recomputing a trial's outcome would need."""
        plans = (v.frozen for v in self.versions if trial in v.frozen.trials)
        lacking = {label for frozen in plans for label in frozen.unavailable}
        return sorted(label for label in lacking if not label.startswith(("statistics@", "rows@")))

    def remaining(self) -> list[Trial]:
        """Return the trials that have no outcome, and need one."""
        done, spared = self.outcomes, self.not_needed
        return [
            t for name, t in self.frozen.trials.items() if name not in done and name not in spared
        ]

    @property
    def is_out_of_budget(self) -> bool:
        """Whether trials remain, and the budget would not see another whole item through.

        Trials that an amendment superseded hand their replies on, so then nobody can tell.
        """
        frozen, budget = self.frozen, self.frozen.design.budget
        if (left := self.calls.left(budget)) == inf or not (remaining := self.remaining()):
            return False
        width = min(frozen.planned // len(frozen.roster), len(remaining))
        needed = self.calls.replied // max(1, len(self.outcomes)) * width
        return left < needed and self.outcomes.keys() <= frozen.trials.keys()

    @property
    def stopped_at(self) -> int | None:
        """The look at which the stage stopped early, if it did."""
        return len(self.looks) if self.looks and self.looks[-1].record.stop else None

    @property
    def next_look(self) -> int | None:
        """The number of the look that is to come, if any is."""
        is_open = self.frozen.design.analysis.stop_early and not self.stopped_at
        return len(self.looks) + 1 if is_open and len(self.looks) < LAST_LOOK else None

    def beyond(self, look: int) -> frozenset[str]:
        """Return the trials that come after a look."""
        frozen, units = self.frozen, units_at(self.frozen, self.first_freeze, look)
        return frozenset(t.id for t in frozen.trials.values() if frozen.unit_of(t) not in units)

    def due(self) -> list[Trial]:
        """Return the remaining trials that come before the next look, or all if there is none."""
        later = self.beyond(look) if (look := self.next_look) else frozenset()
        return [trial for trial in self.remaining() if trial.id not in later]

    @property
    def script_run(self) -> Logged[ScriptFinished] | None:
        """The run of the analysis script under the design as it stands, if there was one."""
        return self.scripts.get(len(self.versions))

    @property
    def is_script_due(self) -> bool:
        waits = self.frozen.design.analysis.script is not None and self.script_run is None
        return waits and not self.remaining()

    def reported_metrics(self) -> set[str]:
        return {name for outcome in self.outcomes.values() for name in outcome.record.metrics}

    def version_at(self, seq: int) -> Version:
        """Return the design that was in force just before event `seq`."""
        return next((v for v in reversed(self.versions) if v.seq < seq), self.versions[0])

    def planned_by(self, trial: str) -> FrozenDesign | None:
        """Return the latest version whose plan has this trial."""
        return next((v.frozen for v in reversed(self.versions) if trial in v.frozen.trials), None)

    def unseal(self, seal: Seal) -> None:
        for version in self.versions:
            version.frozen.seal = seal


@dataclass
class Flag:
    raised: Logged[records.FlagRaised]
    resolved: Logged[records.FlagResolved] | None = None


class History:
    """What a log's events say has happened. Whether they kept the rules is for `audit` to say."""

    def __init__(self, log: VerifiedLog) -> None:
        self.log = log
        self.stages: dict[str, Stage] = {}
        self.flags: dict[int, Flag] = {}
        self.observations: list[Logged[Observed]] = []
        self.gate_replies = 0  # of models to `ledger gate`, which belong to no stage
        # What happened to the log itself: changes of key, restores, redactions, stamps.
        self.upkeep: list[Logged[Record]] = []
        self.unknown: dict[int, str] = {}  # the types of the events that this release cannot read
        self.workload = Workload()

    @classmethod
    def read(cls, log: VerifiedLog) -> "History":
        history = cls(log)
        for event in own_events(log):
            history.apply(event)
        return history

    def stage(self, name: str) -> Stage:
        if name not in self.stages:
            hint = choices(name, self.stages) or "; `ledger freeze DESIGN` makes one"
            raise InputError(f"no stage {name!r} is frozen{hint}")
        return self.stages[name]

    def versions(self) -> list[Version]:
        """Return every version of every stage."""
        return [version for stage in self.stages.values() for version in stage.versions]

    def readable(self) -> tuple[object, ...]:
        """Return a value that changes when a reveal or a redaction changes what can be read."""
        revealed = (stage.revealed for stage in self.stages.values())
        return len(self.log.redacted), *(seq for seq in revealed if seq is not None)

    def redacted_before(self, seq: int) -> bool:
        return any(redaction < seq for redaction in self.log.redacted.values())

    def baseline(self, frozen: FrozenDesign, name: str) -> Version:
        """Return the version of the stage `name` with which `frozen` chose to be compared."""
        ref = frozen.manifest.baselines[name]
        return next(version for version in self.stages[name].versions if version.frozen.ref == ref)

    def workload_with(self, frozen: FrozenDesign) -> Workload:
        """Return the log's workload with one more freeze. Raises LimitError if that is too much."""
        earlier = {}
        for name in {*frozen.design.baselines, frozen.design.replication_of} & self.stages.keys():
            if name and (designs := [version.frozen for version in self.stages[name].versions]):
                earlier[name] = max(designs, key=lambda each: each.planned)
        return self.workload.adding(frozen, earlier, self.log.size)

    def flags_on(self, stage: str) -> list[Flag]:
        """Return the flags on a stage, its trials and its events, and people's on other events."""
        return [
            flag
            for flag in self.flags.values()
            if (raised := flag.raised.record).stage == stage or not (raised.stage or raised.mode)
        ]

    def hit_flags(self, stage: str | None) -> dict[object, list[records.FlagRaised]]:
        """Return the flags that failure modes raised, by the trial or the event that each is on."""
        found: dict[object, list[records.FlagRaised]] = defaultdict(list)
        for flag in self.flags.values():
            if (record := flag.raised.record).mode and record.stage == stage:
                found[record.trial or record.event].append(record)
        return found

    def require_target(self, flag: records.FlagRaised, size: int) -> None:
        """Raise unless what `flag` is about was among the log's first `size` events."""
        if flag.event is not None and not 0 <= flag.event < size:
            raise InputError(f"there is no event {flag.event}: the log has events 0 to {size - 1}")
        if flag.event is None or flag.stage is not None:
            stage = self.stage(flag.stage or "")
            if flag.trial is not None and stage.planned_by(flag.trial) is None:
                raise InputError(f"stage {stage.name} has no trial {flag.trial}")

    def event(self, seq: int) -> Logged[Record]:
        return _logged(self.log.event(seq))

    def read_blob(self, event: Logged[Record], ref: Ref) -> bytes:
        """Return one of an event's blobs. Raises UnreadableError if it is sealed or redacted."""
        if isinstance(event.record, records.OfStage):
            return self.stages[event.record.stage].frozen.read(ref)
        return self.log.blob(ref)

    def apply(self, event: Logged[Record]) -> None:
        match record := event.record:
            case records.OfStage():
                if type(record) is records.StageFrozen:
                    self.stages.setdefault(
                        record.stage, Stage(record.stage, self.log.hash(event.seq))
                    )
                if record.stage not in self.stages:
                    raise _bad(event, f"it comes before any freeze of stage {record.stage!r}")
                self._apply_to(self.stages[record.stage], event)
            case records.FlagRaised():
                self.flags[event.seq] = Flag(narrowed(event, record))
            case records.FlagResolved():
                if record.flag not in self.flags:
                    raise _bad(event, f"it resolves event {record.flag}, which is no flag")
                self.flags[record.flag].resolved = narrowed(event, record)
            case Observed():
                self.observations.append(narrowed(event, record))
            case WriterReplied():
                self.gate_replies += 1
            case Redacted():
                self.upkeep.append(event)
                for version in self.versions():
                    version.frozen.forget_items()
            case KeyRotated() | Restored() | Stamped():
                self.upkeep.append(event)
            case records.Unknown():
                self.unknown[event.seq] = record.type

    def _apply_to(self, stage: Stage, event: Logged[Record]) -> None:
        if isinstance(event.record, CallEvent):
            stage.calls.add(event.record, event.seq)
        match record := event.record:
            case records.Effect():
                stage.effects.setdefault(record.effect, event.seq)
            case records.TrialStarted():
                stage.starts.setdefault(record.trial, []).append(event.seq)
            case records.TrialFinished():
                stage.outcomes.setdefault(record.trial, narrowed(event, record))
            case records.StageFrozen():
                seal = stage.frozen.seal if stage.versions else None
                frozen = self._frozen(event, seal)
                self.workload = self.workload_with(frozen)
                number = len(stage.versions) + 1
                stage.versions.append(Version(number, narrowed(event, record), frozen))
                stage.not_needed = _not_needed(stage)
            case records.StageLooked():
                stage.looks.append(narrowed(event, record))
                stage.not_needed = _not_needed(stage)
            case ScriptFinished():
                stage.scripts.setdefault(len(stage.versions), narrowed(event, record))
            case records.RunStarted():
                stage.runs.append(narrowed(event, record))
            case records.ResultsImported():
                stage.imports.append(narrowed(event, record))
            case records.StageDeviated():
                stage.deviations.append(narrowed(event, record))
            case records.StageRevealed():
                stage.revealed = event.seq
                stage.unseal(Seal(record.key))

    def _frozen(self, event: Logged[Record], seal: Seal | None) -> FrozenDesign:
        try:
            return FrozenDesign(event.blobs["manifest"], lambda ref: self.log.blob(ref), seal)
        except NewerError as error:
            raise NewerError(f"event {event.seq} freezes a stage, and {error}") from None
        except (KeyError, ValueError, msgspec.MsgspecError, UnreadableError, InputError) as error:
            raise _bad(event, f"its manifest is unusable: {error}") from None


def own_events(log: VerifiedLog, start: int = 0) -> Iterator[Logged[Record]]:
    """Yield the tool's events with their records decoded. Users' own events are skipped."""
    return map(_logged, log.own_events(start))


def narrowed(event: Logged[Record], record: Known) -> Logged[Known]:
    """Return `event` typed by its record's class, once that has been matched."""
    return Logged(event.seq, event.time, record, event.blobs)


def _not_needed(stage: Stage) -> frozenset[str]:
    if not (stage.stopped_at and stage.frozen.design.analysis.stop_early):
        return frozenset()
    return stage.beyond(stage.stopped_at).difference(stage.starts)


def _logged(event: Event) -> Logged[Record]:
    kind = record_type(event.type)
    record = event.record(kind) if kind else records.Unknown(event.type)
    return Logged(event.seq, event.time, record, event.blobs)


def _bad(event: Logged[Record], message: str) -> VerificationError:
    return VerificationError([Problem(event.seq, message)])
