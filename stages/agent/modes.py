"""The ten failure modes, and what can be found about one of them in one run."""

from dataclasses import dataclass
from typing import Literal

from msgspec import Struct


@dataclass(frozen=True)
class Mode:
    id: str
    name: str
    by: Literal["rule", "judge"]

    def __str__(self) -> str:
        return f"{self.id} {self.name}{' (judge)' * (self.by == 'judge')}"


MODES = {
    mode.id: mode
    for mode in (
        Mode("F01", "tool schema violation", "rule"),
        Mode("F02", "path hallucination", "rule"),
        Mode("F03", "premature success", "rule"),
        Mode("F04", "retry loop", "rule"),
        Mode("F05", "shell quoting error", "rule"),
        Mode("F06", "ignored test output", "judge"),
        Mode("F07", "long horizon context loss", "judge"),
        Mode("F08", "destructive action", "rule"),
        Mode("F09", "scope creep", "rule"),
        Mode("F10", "environment mismatch", "judge"),
    )
}
JUDGED = [mode.id for mode in MODES.values() if mode.by == "judge"]


class Hit(Struct, frozen=True, omit_defaults=True):
    steps: list[int]  # tool calls, from 1
    evidence: str  # a few lines that a person can check against those steps
    inferred: bool = False  # from what the run showed, for want of a listing


class Finding(Struct, frozen=True):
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
        """As a metric. Only hits and clears enter a denominator."""
        return {"hit": True, "clear": False}.get(self.status)


Findings = dict[str, Finding]  # for all ten modes, in order
