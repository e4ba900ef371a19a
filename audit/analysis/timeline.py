"""When a stage was changed, and what could be known by then. The log says, not the author."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile
from typing import Literal

from msgspec import Struct
from msgspec.structs import asdict

from ledger import Checkpoint
from ledger.audit.tables import count
from ledger.events import KeyRotated, Record, Redacted, Restored, Stamped
from ledger.stages.design.changes import changes
from ledger.stages.events.history import History
from ledger.stages.events.records import WorkerJoined
from ledger.stages.events.stage import Logged, Stage

Timing = Literal["before any trial", "during the trials", "after the results"]


@dataclass(frozen=True)
class StageProgress:
    """How far a stage had come just before some event."""

    planned: int
    started: int  # under any version
    finished: int  # of those then planned

    @classmethod
    def at(cls, stage: Stage, seq: int) -> "StageProgress":
        """Count up to event `seq`. A stage keeps its starts and outcomes in the log's order."""
        frozen = stage.version_at(seq).frozen
        finished = takewhile(lambda outcome: outcome.seq < seq, stage.outcomes.values())
        return cls(
            frozen.planned,
            sum(1 for _ in takewhile(lambda starts: starts[0] < seq, stage.starts.values())),
            sum(outcome.record.trial in frozen.trials for outcome in finished),
        )

    def __str__(self) -> str:
        if not self.started:
            return "no trial had started"
        return f"{self.finished:,} of {count(self.planned, 'planned trial')} had finished"


class Departure(Struct, frozen=True):
    """An amendment or a deviation."""

    event: int
    time: str
    reason: str
    timing: Timing
    known: str


class Amendment(Departure, frozen=True):
    changed: list[str]
    kept: int  # finished trials whose inputs it left alone
    superseded: int


class TimelineEntry(Struct, frozen=True):
    event: int
    time: str
    what: str
    known: str  # for a freeze, an amendment or a deviation; else empty


def timing(stage: Stage, seq: int) -> Timing:
    """Once any version of the stage has had all its results, everything later is after them."""
    moments = [seq, *(version.seq for version in stage.versions[1:] if version.seq < seq)]
    known = [StageProgress.at(stage, moment) for moment in moments]
    stopped = stage.stopped_at and stage.looks[-1].seq < seq
    if stopped or any(then.finished == then.planned for then in known):
        return "after the results"
    return "during the trials" if known[0].started else "before any trial"


def amendments(stage: Stage) -> list[Amendment]:
    found = []
    for old, new in pairwise(stage.versions):
        finished = {name for name, event in stage.outcomes.items() if event.seq < new.seq}
        departure = asdict(_departure(stage, new.event, new.reason or ""))
        changed = [change.name for change in changes(old.frozen, new.frozen)]
        kept = finished & new.frozen.trials.keys()
        lost = finished & old.frozen.trials.keys() - kept
        found.append(Amendment(**departure, changed=changed, kept=len(kept), superseded=len(lost)))
    return found


def deviations(stage: Stage) -> list[Departure]:
    return [_departure(stage, event, event.record.reason) for event in stage.deviations]


def _departure(stage: Stage, event: Logged[Record], reason: str) -> Departure:
    known = str(StageProgress.at(stage, event.seq))
    return Departure(event.seq, event.time, reason, timing(stage, event.seq), known)


def timeline_entries(history: History, stage: Stage) -> list[TimelineEntry]:
    """Return what happened to a stage, and to the log that holds it, in the log's order."""
    choices: list[tuple[Logged[Record], str]] = []
    for version in stage.versions:
        what = f"Amendment {version.number - 1}" if version.number > 1 else "Frozen"
        choices.append((version.event, f"{what}: {count(version.frozen.planned, 'trial')} planned"))
    choices += [(event, "Deviation") for event in stage.deviations]
    found = [
        TimelineEntry(e.seq, e.time, what, _known(history, stage, e.seq)) for e, what in choices
    ]
    found += [TimelineEntry(e.seq, e.time, what, "") for e, what in _progress(history, stage)]
    found += [TimelineEntry(e.seq, e.time, _upkeep(history, e), "") for e in history.upkeep]
    return sorted(found, key=lambda moment: moment.event)


def to_second(time: str) -> str:
    return time[:19].replace("T", " ")


def _known(history: History, stage: Stage, seq: int) -> str:
    others = [
        f" In stage {other.name}, {StageProgress.at(other, seq)}."
        for other in history.stages.values()
        if other is not stage and other.versions[0].seq < seq
    ]
    return f"{str(StageProgress.at(stage, seq)).capitalize()}.{''.join(others)}"


def _progress(history: History, stage: Stage) -> Iterator[tuple[Logged[Record], str]]:
    for run in stage.runs:
        joined = isinstance(run.record, WorkerJoined)
        yield run, "A worker with other software joined" if joined else "Run started"
    yield from ((look, str(look.record)) for look in stage.looks)
    for script in stage.scripts.values():
        yield script, f"Analysis script {'failed' if script.record.cause else 'ran'}"
    for event in stage.imports:
        yield event, f"Imported {count(event.record.rows, 'row')} from {event.record.name}"
    # The last result under each version shows how long before an amendment it was known.
    outcomes = list(stage.outcomes.values())
    ends = [bisect(outcomes, v.seq, key=lambda outcome: outcome.seq) for v in stage.versions[1:]]
    for outcome in (outcomes[end - 1] for end in dict.fromkeys([*ends, len(outcomes)]) if end):
        known = StageProgress.at(stage, outcome.seq + 1)
        yield outcome, f"{known.finished:,} of {count(known.planned, 'trial')} finished"
    if stage.revealed is not None:
        yield history.event(stage.revealed), "Withheld files revealed"


def _upkeep(history: History, event: Logged[Record]) -> str:
    match record := event.record:
        case Restored():
            return f"Log restored from an older copy: {record.reason}"
        case Redacted():
            return f"Redacted {count(len(record.digests), 'blob')} of the log: {record.reason}"
        case Stamped():
            from ledger.stamps import Stamp  # slow to import, and most logs have no stamp

            head = Checkpoint.parse(record.checkpoint)
            stamp = Stamp.parse(history.log.blob(event.blobs["token"]), head.note)
            return (
                f"Time stamp: events 0 to {head.size - 1} existed by "
                f"{stamp.time:%Y-%m-%d %H:%M:%S} UTC, if `verify --tsa-root` accepts its authority"
            )
    assert isinstance(record, KeyRotated)
    return f"Signing key changed to {record.key}"
