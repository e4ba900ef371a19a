"""What can be found about one failure mode in one run."""

from typing import Literal

from msgspec import Struct


class Hit(Struct, frozen=True, omit_defaults=True):
    PROSE = ("evidence",)

    steps: list[int]  # tool calls, from 1
    evidence: str  # a few lines that a person can check against those steps
    inferred: bool = False  # from what the run showed, for want of a listing


class Finding(Struct, frozen=True):
    PROSE = ("note",)

    status: Literal["hit", "clear", "not_assessable", "not_run"]
    hits: list[Hit] = []
    note: str | None = None  # the evidence that is missing, or what the judge could not see
    version: int | None = None  # of the rule
    votes: list[bool] = []  # of the judge's replicates

    @classmethod
    def of(cls, hits: list[Hit]) -> "Finding":
        return cls("hit" if hits else "clear", hits)

    @classmethod
    def lacking(cls, evidence: str) -> "Finding":
        return cls("not_assessable", note=evidence)

    @property
    def value(self) -> bool | None:
        """The finding as a metric: None unless it is a hit or a clear."""
        return {"hit": True, "clear": False}.get(self.status)


Findings = dict[str, Finding]  # for all ten modes, in order


def steps_in_words(steps: list[int], most: int = 8) -> str:
    more = f" and {len(steps) - most:,} more" * (len(steps) > most)
    return f"step{'s' * (len(steps) != 1)} {', '.join(map(str, steps[:most]))}{more}"
