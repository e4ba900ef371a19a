"""What the pages show that is costly to work out, as plain values."""

from dataclasses import dataclass

from audit.analysis import Analysis, analyze
from audit.study import VerifiedStudy


@dataclass(frozen=True)
class StageView:
    analysis: Analysis


@dataclass(frozen=True)
class StudyView:
    size: int  # of the log when this was worked out
    stages: dict[str, StageView]

    @classmethod
    def of(cls, study: VerifiedStudy, earlier: "StudyView | None") -> "StudyView":
        """`earlier` is a view of the same log, from which what has not changed is taken."""
        stages = {name: StageView(analyze(study, name)) for name in study.history.stages}
        return cls(study.history.log.size, stages)
