"""A verified log, folded into what has happened to each stage."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Generic, TypeVar

import msgspec

from ledger import Event, InputError, Problem, UnreadableError, VerificationError, VerifiedLog
from ledger.blobs import Ref, Seal
from ledger.errors import NewerError
from ledger.events import Created, KeyRotated, Record, Redacted, Restored, Stamped
from ledger.stages.agent.records import Began, Ended, Observed, Stepped
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.events import records
from ledger.stages.events.calls import CallEvent, Calls, ModelFailed, ModelReplied, ModelRequested
from ledger.stages.gate.records import Gated, WriterFailed, WriterReplied, WriterRequested
from ledger.stages.inputs.text import choices
from ledger.stages.repair.answers import Answered
from ledger.stages.repair.verdicts import Verdict
from ledger.stages.repair.written import InputsWritten

RECORDS: dict[str, type[Record]] = {
    kind.TYPE: kind
    for kind in (
        *(Created, KeyRotated, Restored, Redacted, Stamped),
        *(records.StageFrozen, records.StageAmended, records.StageDeviated, records.StageRevealed),
        *(records.RunStarted, records.RunStopped, records.TrialStarted, records.TrialFinished),
        *(ModelRequested, ModelReplied, ModelFailed, records.ResultsImported, records.WorkerJoined),
        *(records.Executed, Verdict, InputsWritten, Answered, Gated),
        *(records.FlagRaised, records.FlagResolved, Began, Stepped, Ended, Observed),
        *(WriterRequested, WriterReplied, WriterFailed),
    )
}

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
    versions: list[Version] = field(default_factory=list)
    starts: dict[str, list[int]] = field(default_factory=dict)  # by trial
    outcomes: dict[str, Logged[records.TrialFinished]] = field(default_factory=dict)  # by trial
    effects: dict[str, int] = field(default_factory=dict)  # by key
    runs: list[Logged[records.RunStarted]] = field(default_factory=list)
    deviations: list[Logged[records.StageDeviated]] = field(default_factory=list)
    imports: list[Logged[records.ResultsImported]] = field(default_factory=list)
    calls: Calls = field(default_factory=Calls)
    revealed: int | None = None

    @property
    def frozen(self) -> FrozenDesign:
        """The design as it stands now."""
        return self.versions[-1].frozen

    @property
    def sealed(self) -> bool:
        return self.revealed is None and any(v.frozen.manifest.seal for v in self.versions)

    def remaining(self) -> list[Trial]:
        return [trial for name, trial in self.frozen.trials.items() if name not in self.outcomes]

    def reported_metrics(self) -> set[str]:
        return {name for outcome in self.outcomes.values() for name in outcome.record.metrics}

    def version_at(self, seq: int) -> Version:
        """The design that was in force just before event `seq`."""
        return next((v for v in reversed(self.versions) if v.seq < seq), self.versions[0])

    def planned_by(self, trial: str) -> FrozenDesign | None:
        """The latest version whose plan has this trial."""
        return next((v.frozen for v in reversed(self.versions) if trial in v.frozen.trials), None)

    def unseal(self, seal: Seal) -> None:
        for version in self.versions:
            version.frozen.seal = seal


@dataclass
class Flag:
    raised: Logged[records.FlagRaised]
    resolved: Logged[records.FlagResolved] | None = None


class History:
    """Takes the events as they come. Whether they kept the rules is for `audit` to say."""

    def __init__(self, log: VerifiedLog) -> None:
        self.log = log
        self.stages: dict[str, Stage] = {}
        self.flags: dict[int, Flag] = {}
        self.observations: list[Logged[Observed]] = []
        # What happened to the log itself: changes of key, restores, redactions, stamps.
        self.upkeep: list[Logged[Record]] = []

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

    def readable(self) -> tuple[object, ...]:
        """It changes when a reveal or a redaction changes what earlier events show."""
        revealed = (stage.revealed for stage in self.stages.values())
        return len(self.log.redacted), *(seq for seq in revealed if seq is not None)

    def redacted_before(self, seq: int) -> bool:
        return any(redaction < seq for redaction in self.log.redacted.values())

    def baseline(self, frozen: FrozenDesign, name: str) -> Version:
        """The version of the stage `name` with which `frozen` chose to be compared."""
        ref = frozen.manifest.baselines[name]
        return next(version for version in self.stages[name].versions if version.frozen.ref == ref)

    def flags_on(self, stage: str) -> list[Flag]:
        """Those on the stage, its trials and its events, and people's on events of no stage."""
        return [
            flag
            for flag in self.flags.values()
            if (raised := flag.raised.record).stage == stage or not (raised.stage or raised.mode)
        ]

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
        """The content of one of an event's blobs. Raises UnreadableError if sealed or redacted."""
        if isinstance(event.record, records.OfStage):
            return self.stages[event.record.stage].frozen.read(ref)
        return self.log.blob(ref)

    def apply(self, event: Logged[Record]) -> None:
        match record := event.record:
            case records.OfStage():
                if type(record) is records.StageFrozen:
                    self.stages.setdefault(record.stage, Stage(record.stage))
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
            case Redacted():
                self.upkeep.append(event)
                for version in (v for stage in self.stages.values() for v in stage.versions):
                    version.frozen.forget_items()
            case KeyRotated() | Restored() | Stamped():
                self.upkeep.append(event)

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
                number = len(stage.versions) + 1
                stage.versions.append(Version(number, narrowed(event, record), frozen))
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
        except NewerError:
            raise
        except (KeyError, ValueError, msgspec.MsgspecError, UnreadableError, InputError) as error:
            raise _bad(event, f"its manifest is unusable: {error}") from None


def own_events(log: VerifiedLog, start: int = 0) -> Iterator[Logged[Record]]:
    """The tool's events, typed. Users' own are passed over."""
    return map(_logged, log.own_events(start))


def narrowed(event: Logged[Record], record: Known) -> Logged[Known]:
    """`event`, once its record's type is known."""
    return Logged(event.seq, event.time, record, event.blobs)


def _logged(event: Event) -> Logged[Record]:
    if event.type not in RECORDS:
        raise NewerError(
            f"event {event.seq} has the type {event.type!r}, which this version of ledger does "
            "not know; upgrade prereg-ledger"
        )
    return Logged(event.seq, event.time, event.record(RECORDS[event.type]), event.blobs)


def _bad(event: Logged[Record], message: str) -> VerificationError:
    return VerificationError([Problem(event.seq, message)])
