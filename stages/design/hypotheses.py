"""The parts of a design that say how its results will be judged."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ledger.stages.design.items import Where
from ledger.stages.inputs.toml import Scalar, Seconds, Text, TomlTable, text_of

Arm = dict[str, Scalar]
STAGE = "stage"  # in an arm, names an earlier stage to take the trials from
REPEAT = "repeat"  # as the unit of analysis
Role = Literal["treatment", "control"]
Test = Literal["sign-flip", "bounded", "t"]
WITH_MARGIN = "not_less", "not_greater", "equivalent"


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
    """Judge the confidence bound, or only the estimate."""


class Hypothesis(TomlTable):
    NAME = "hypotheses"

    id: Annotated[str, Field(pattern=r"^[^@\s][^@\n]*$")]
    """A short name, such as "H1"."""
    statement: str = ""
    """The hypothesis in words."""
    family: Text = "primary"
    """Holm's correction runs within each family."""
    for_each: Text | None = None
    """A factor or a column of the items. The hypothesis is then made once for each level, as
    ID/LEVEL in the family FAMILY/LEVEL."""
    metric: Text
    """The metric that is compared."""
    treatment: Arm = {}
    """Levels of factors. Factors left out are averaged over. `stage` names an earlier stage."""
    control: Arm = {}
    """As `treatment`."""
    against: float | None = None
    """A constant with which the treatment's mean is compared, in place of `control`."""
    pairs: Text | None = None
    """A factor. Each of its levels is then compared with every earlier one, or with the level that
    `control` gives, all in one family. What `treatment` gives holds for both arms."""
    interaction: dict[Text, list[Scalar]] = {}
    """A factor and two levels, as in `{ size = ["large", "small"] }`. What is tested is then the
    difference between the arms at the first level, minus that at the second."""
    direction: Literal["greater", "less", "different", "not_less", "not_greater", "equivalent"]
    """What is claimed of treatment against control. The last three need a `margin`."""
    margin: Annotated[float, Field(gt=0)] | None = None
    """How large a difference still counts as none. On a log scale, 0.1 is a factor of 1.1."""
    test: Test | None = None
    """By default the freeze chooses the test that is valid for the claim, and prints it."""
    paired: bool | None = None
    """False treats the arms as independent samples. By default they are paired item by item,
    unless `assign` gives them different items."""
    where: Where = {}
    """Use only the items that have these values."""
    side_conditions: list[SideCondition] = []
    """What else must hold for the hypothesis to be supported."""

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        if self.against is None and self.pairs is None:
            for role in (role for role in self.arms if role not in self.model_fields_set):
                raise ValueError(
                    f"{role}: this key is required, unless `against` or `pairs` is given"
                )
        if self.direction in WITH_MARGIN and self.margin is None:
            raise ValueError(f"direction {self.direction!r} needs a margin")
        if self.direction not in WITH_MARGIN and self.margin is not None:
            raise ValueError(
                'a margin goes only with direction "not_less", "not_greater" or "equivalent"'
            )
        return self

    def at_level(self, level: Scalar) -> Self:
        """Return this hypothesis for one level of the factor in `for_each`."""
        arms = {role: {**arm, self.for_each: level} for role, arm in self.arms.items()}
        return self._part(text_of(level), **arms, for_each=None)

    def at_value(self, value: str) -> Self:
        """Return this hypothesis for one value of the item column in `for_each`.

        It keeps `for_each` if it is then one of a set that covers every value of the column.
        """
        column = self.for_each or ""
        covers = None if column in self.where else column
        return self._part(value, where=self.where | {column: value}, for_each=covers)

    def pairwise(self, levels: Sequence[Scalar]) -> list[Self]:
        """Return a hypothesis for each pair of levels of the factor in `pairs`."""
        factor, pairs = self.pairs or "", list(combinations(levels, 2))
        if (base := self.control.get(factor)) is not None:
            pairs = [(base, level) for level in levels if text_of(level) != text_of(base)]
        return [
            self.model_copy(
                update={
                    "id": f"{self.id}/{text_of(level)} vs {text_of(other)}",
                    "treatment": self.treatment | {factor: level},
                    "control": self.treatment | self.control | {factor: other},
                    "pairs": None,
                }
            )
            for other, level in pairs
        ]

    def _part(self, name: str, **changes: object) -> Self:
        names = {"id": f"{self.id}/{name}", "family": f"{self.family}/{name}"}
        return self.model_copy(update=changes | names)

    @property
    def arms(self) -> dict[Role, Arm]:
        if self.against is not None:
            return {"treatment": self.treatment}
        return {"treatment": self.treatment, "control": self.control}

    @property
    def has_threshold(self) -> bool:
        """Whether it is tested against anything other than "the arms are alike"."""
        return self.margin is not None or self.against is not None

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
    """For plain means and the sign-flip test. By default the t interval below 30 clusters, and
    the bootstrap from there."""
    unit: Text | None = None
    """A factor, such as a training seed, whose levels are the independent units; or "repeat".
    By default the units are the items' clusters."""
    weight: Literal["equal", "size"] = "equal"
    """Whether every cluster counts alike, or by its number of items."""
    by: list[Text] = []
    """Factors or columns of the items, by which to tabulate every mean and its interval. Factors
    left out are averaged over, and if none is named, all are kept. It changes no hypothesis."""
    stop_early: bool = False
    """Look at the results after each quarter of the units, and stop once every confirmatory
    hypothesis is supported. The four looks spend 5, 10, 15 and 70% of alpha."""
    script: Text | None = None
    """FILE:NAME of `def run(trials)`, an analysis of your own, which returns a dict. It runs once
    the stage is complete, and changing it supersedes no trial."""
    script_timeout: Seconds = 600
    """Seconds that the script may take."""
