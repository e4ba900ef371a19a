"""When a stage was changed, and what could be known by then. The log says, not the author."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct

from audit.tables import count
from stages.changes import changes
from stages.history import Stage

Timing = Literal["before any trial", "during the trials", "after the results"]


@dataclass(frozen=True)
class Known:
    """How far a stage had come just before some event."""

    planned: int
    started: int  # under any version
    finished: int  # of those then planned

    @classmethod
    def at(cls, stage: Stage, seq: int) -> "Known":
        plan = stage.version_at(seq).frozen.trials
        return cls(
            len(plan),
            sum(starts[0] < seq for starts in stage.starts.values()),
            sum(event.seq < seq and name in plan for name, event in stage.outcomes.items()),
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


def timing(stage: Stage, seq: int) -> Timing:
    """Once any version of the stage has had all its results, everything later is after them."""
    moments = [seq, *(version.seq for version in stage.versions[1:] if version.seq < seq)]
    known = [Known.at(stage, moment) for moment in moments]
    if any(then.finished == then.planned for then in known):
        return "after the results"
    return "during the trials" if known[0].started else "before any trial"


def amendments(stage: Stage) -> list[Amendment]:
    found = []
    for old, new in zip(stage.versions, stage.versions[1:], strict=False):
        finished = {name for name, event in stage.outcomes.items() if event.seq < new.seq}
        found.append(
            Amendment(
                new.seq,
                new.event.time,
                new.reason or "",
                timing(stage, new.seq),
                str(Known.at(stage, new.seq)),
                [change.name for change in changes(old.frozen, new.frozen)],
                len(finished & new.frozen.trials.keys()),
                len(finished & old.frozen.trials.keys() - new.frozen.trials.keys()),
            )
        )
    return found


def deviations(stage: Stage) -> list[Departure]:
    return [
        Departure(e.seq, e.time, e.record.reason, timing(stage, e.seq), str(Known.at(stage, e.seq)))
        for e in stage.deviations
    ]
