"""The parts of a design that say how its results will be judged."""

from collections.abc import Mapping
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ledger.stages.design.items import Where
from ledger.stages.inputs.toml import Scalar, Text, TomlTable, text_of

Arm = dict[str, Scalar]
STAGE = "stage"  # in an arm, names an earlier stage to take the trials from


class Bounds(TomlTable):
    NAME = "bounds"

    metric: Text
    """The metric that is bounded."""
    at_most: float | None = None
    """The highest value."""
    at_least: float | None = None
    """The lowest value."""

    @model_validator(mode="after")
    def _has_a_bound(self) -> Self:
        if self.at_most is None and self.at_least is None:
            raise ValueError("give at_most, at_least or both")
        return self

    def holds(self, low: float, high: float) -> bool:
        """Whether all from `low` to `high` is inside."""
        return (self.at_most is None or high <= self.at_most) and (
            self.at_least is None or low >= self.at_least
        )

    def limits(self) -> str:
        parts = (("≥", self.at_least), ("≤", self.at_most))
        return " and ".join(f"{sign} {value:g}" for sign, value in parts if value is not None)


class SideCondition(Bounds):
    NAME = "side_conditions"

    of: Literal["difference", "treatment", "control"] = "difference"
    """What is bounded: treatment minus control, or one arm's mean."""
    on: Literal["bound", "estimate"] = "bound"
    """Judge the 95% confidence bound, or only the estimate."""


class Hypothesis(TomlTable):
    NAME = "hypotheses"

    id: Annotated[str, Field(pattern=r"^[^@\s][^@\n]*$")]
    """A short name, such as "H1"."""
    statement: str = ""
    """The hypothesis in words."""
    family: Text = "primary"
    """Holm's correction runs within each family."""
    for_each: Text | None = None
    """A factor. It is then made once for each level, as ID/LEVEL in the family FAMILY/LEVEL."""
    metric: Text
    """The metric that is compared."""
    treatment: Arm
    """Levels of factors. Factors left out are averaged over. `stage` names an earlier stage."""
    control: Arm
    """As `treatment`."""
    direction: Literal["greater", "less", "different", "not_less", "not_greater"]
    """What is claimed of treatment against control. The last two need a `margin`."""
    margin: Annotated[float, Field(gt=0)] | None = None
    """How much worse still counts as no worse."""
    where: Where = {}
    """Use only the items that have these values."""
    side_conditions: list[SideCondition] = []
    """What else must hold for the hypothesis to be supported."""

    @model_validator(mode="after")
    def _margin_fits(self) -> Self:
        if self.direction.startswith("not_") and self.margin is None:
            raise ValueError(f"direction {self.direction!r} needs a margin")
        if not self.direction.startswith("not_") and self.margin is not None:
            raise ValueError('a margin goes only with direction "not_less" or "not_greater"')
        return self

    def at(self, level: Scalar) -> Self:
        """This hypothesis for one level of its `for_each`."""
        fixed, suffix = {self.for_each: level}, f"/{text_of(level)}"
        arms = {name: {**arm, **fixed} for name, arm in self.arms.items()}
        names = {"id": self.id + suffix, "family": self.family + suffix, "for_each": None}
        return self.model_copy(update=arms | names)

    @property
    def arms(self) -> dict[str, Arm]:
        return {"treatment": self.treatment, "control": self.control}

    @property
    def metrics(self) -> list[str]:
        return [self.metric, *(side.metric for side in self.side_conditions)]

    @property
    def baselines(self) -> list[str]:
        return [str(arm[STAGE]) for arm in self.arms.values() if STAGE in arm]


class Family(TomlTable):
    NAME = "families"

    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    """The family-wise error rate."""
    confirmatory: bool = True
    """False makes the family descriptive: it is computed alike and never called confirmatory."""


class Exclusion(TomlTable):
    NAME = "analysis.exclude"

    reason: Text
    """Why, in words."""
    where: Where = {}
    """Leave out the items that have these values."""
    unless: Bounds | None = None
    """Leave out only the trials whose metric is outside these bounds."""

    @model_validator(mode="after")
    def _excludes_something(self) -> Self:
        if not self.where and self.unless is None:
            raise ValueError("give where, unless or both")
        return self

    def drops(self, metrics: Mapping[str, float | None]) -> bool:
        """Whether a trial's metric is outside the bounds. An undefined one is not."""
        value = metrics.get(self.unless.metric) if self.unless else None
        return self.unless is not None and value is not None and not self.unless.holds(value, value)


class AnalysisRules(TomlTable):
    NAME = "analysis"

    failed: Literal["incomplete", "drop"] | dict[str, float] = "incomplete"
    """How a failed trial counts: it leaves hypotheses "incomplete", it is left out ("drop"), or
    it takes these values, such as `{ score = 0 }`."""
    exclude: list[Exclusion] = []
    """Trials to leave out of every estimate."""
    interval: Literal["auto", "t", "bootstrap"] = "auto"
    """By default the t interval below 30 clusters, and the bootstrap from there."""
