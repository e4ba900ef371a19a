"""A hypothesis's verdict, with all that travels beside it."""

from typing import Literal

from msgspec import Struct, field

from ledger.audit.tables import TrialSelection
from ledger.stages.design.hypotheses import Arm, Test
from ledger.stages.inputs.toml import Scalar

Decision = Literal["supported", "not_supported", "incomplete"]


class Caveat(Struct, frozen=True):
    code: str
    message: str


class HypothesisCaveat(Caveat, frozen=True):
    """A caveat that concerns one hypothesis, and not its whole stage."""


class HypothesisPlan(Struct, frozen=True):
    """What a freeze can already say of a hypothesis."""

    id: str
    test: Test
    assumption: str
    clusters: int  # its independent units
    smallest_p: float  # that any results could give
    warning: str | None  # if that cannot pass alpha


class Requirement(Struct, frozen=True):
    """One of the things that must hold for a hypothesis to be supported."""

    requires: str
    found: str
    holds: bool


class ReplicationAttempt(Struct, frozen=True):
    stage: str
    decision: Decision | None  # None if that stage does not state the hypothesis


class HypothesisResult(Struct, frozen=True, kw_only=True):
    id: str
    statement: str
    family: str
    metric: str
    treatment: Arm
    control: Arm
    against: float | None
    interaction: dict[str, list[Scalar]]
    direction: str
    margin: float | None
    test: Test
    assumption: str
    paired: bool
    scale: Literal["linear", "log"]  # on a log scale, the estimate of a difference is a ratio
    unit: str  # what `clusters` counts
    thresholds: list[float]  # what the estimate is tested against
    estimate: float | None
    ci: tuple[float | None, float | None]
    ci_method: str | None
    treatment_mean: float | None
    control_mean: float | None
    p: float
    p_method: str
    p_adjusted: float = 1.0
    alpha: float  # at a look, that look's share of the family's
    look: int | None  # at which it was decided, if the stage may stop early
    clusters: int
    discordant: int
    items: int
    items_dropped: int
    decision: Decision
    incomplete_because: list[str]
    parts: list[Requirement]
    confirmatory: bool = False
    not_confirmatory_because: list[str] = []
    caveat_details: list[Caveat] = []
    attempts: list[ReplicationAttempt] = []  # of a replication, in order, and with this one
    evidence: Literal["recorded", "imported"]
    baselines: list[str]
    version: int  # of the design that states it
    superseded: bool
    # The trials of both arms, once it is part of an analysis.
    provenance: list[TrialSelection] = field(default=[], name="behind")
