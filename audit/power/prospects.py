"""One hypothesis under the assumptions of `ledger power`: its scenario, its test, its chances."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist

import numpy as np

from ledger import InputError
from ledger.audit.power.pilot import LARGEST_DIFFERENCE, pilot_scenario
from ledger.audit.statistics.batches import Mask
from ledger.audit.statistics.decision import SIGNS
from ledger.audit.statistics.exact import tidy
from ledger.audit.statistics.scenarios import GroupLayout, RateScenario, Scenario, SpreadScenario
from ledger.audit.statistics.simulation import (
    PlannedTest,
    least_distance,
    standard_error,
    stopping_looks,
)
from ledger.audit.verdicts.claims import claim_of, reported
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import Hypothesis
from ledger.stages.design.looks import ALPHA_SHARES
from ledger.stages.design.metrics import PROPORTION, Metric
from ledger.stages.events.history import History

Simulator = Callable[[PlannedTest, Scenario, float], Mask]


@dataclass(frozen=True)
class PowerAssumptions:
    """What the user asked, under the names of the command's options."""

    effect: float | None = None
    power: float = 0.8
    sd: float | None = None
    rate: float | None = None
    correlation: float | None = None
    pilot: str | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.sd, self.rate, self.pilot)) > 1:
            raise InputError("--sd, --rate and --pilot each describe the noise; give only one")
        if self.correlation is not None and self.rate is None:
            raise InputError("--correlation describes a 0/1 metric; give --rate as well")
        for option, value, low, high in (
            ("--effect", self.effect, -LARGEST_DIFFERENCE, LARGEST_DIFFERENCE),
            ("--power", self.power, 0.01, 0.999),
            ("--sd", self.sd, 1 / LARGEST_DIFFERENCE, LARGEST_DIFFERENCE),
            ("--rate", self.rate, 0, 1),
            ("--correlation", self.correlation, 0, 1),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(f"{option} must be from {low:g} to {high:g}, found {value:g}")


def scenario_of(
    frozen: FrozenDesign,
    hypothesis: Hypothesis,
    groups: tuple[GroupLayout, ...],
    asked: PowerAssumptions,
    history: History | None,
) -> Scenario:
    """Return the noise that was asked for. Raises InputError if it does not suit the metric."""
    metric, name = frozen.metric(hypothesis.metric), hypothesis.metric
    if asked.pilot is not None:
        assert history is not None
        return pilot_scenario(history, asked.pilot, frozen, hypothesis, groups)
    if metric.corpus and asked.sd is None:
        raise InputError(
            f"{hypothesis.id}: the noise of {name!r}, a corpus metric, follows from no rate or "
            "default; give --pilot, or --sd as the estimate's standard error times the square root "
            "of the number of units (for unpaired arms, that of one arm)"
        )
    if asked.rate is None:
        limits = metric.limits if frozen.test(hypothesis) == "bounded" else None
        ends = PROPORTION if metric.corpus in ("f1", "pass@k") else None
        return SpreadScenario(groups, asked.sd or 1.0, limits, ends)
    if not (metric.allows(0) and metric.allows(1)):
        raise InputError(f"{hypothesis.id}: {name!r} cannot be both 0 and 1; give --sd or --pilot")
    return RateScenario(groups, asked.rate, asked.correlation or 0.0)


@dataclass(frozen=True)
class Prospect:
    """A hypothesis in a scenario. A mean is the true value of its contrast, on its scale."""

    frozen: FrozenDesign
    hypothesis: Hypothesis
    level: float
    scenario: Scenario
    simulate: Simulator
    # By look and study, whether the stage's other confirmatory hypotheses would let it stop.
    others: Mask | bool = True

    @cached_property
    def metric(self) -> Metric:
        return self.frozen.metric(self.hypothesis.metric)

    @cached_property
    def test(self) -> PlannedTest:
        design, h, groups = self.frozen.design, self.hypothesis, self.scenario.groups
        test, shares = self.frozen.test(h), ALPHA_SHARES.values()
        levels = (
            [self.level * share for share in shares] if design.analysis.stop_early else [self.level]
        )
        guard = self.scenario.ends if test == "t" and h.has_threshold else None
        limits = self.metric.limits if test == "bounded" else guard
        ranges = tuple(group.span(limits) for group in groups) if limits else None
        floor = len(groups) == 1 and not h.has_threshold
        return PlannedTest(
            test, claim_of(h, self.metric), tuple(levels), design.seed, ranges, floor
        )

    @property
    def confirmatory(self) -> bool:
        return self.frozen.design.family(self.hypothesis.family).confirmatory

    @property
    def centre(self) -> float:
        """The mean that is no effect."""
        against = self.hypothesis.against
        return 0.0 if against is None else self.metric.scaled(against)

    @property
    def sign(self) -> int:
        return SIGNS.get(self.hypothesis.direction) or 1

    def mean_at(self, effect: float) -> float:
        """Return the mean that `--effect` stands for. On a log scale it is read as a margin is."""
        size = math.log1p(abs(effect)) if self.metric.scale == "log" else abs(effect)
        # Only with a margin can a claim be true of an effect on the other side of zero.
        return self.centre + self.sign * (-size if self.hypothesis.margin and effect < 0 else size)

    def effect_at(self, mean: float) -> float:
        """Return a mean as treatment minus control, or as their ratio on a log scale."""
        effect = mean - self.centre
        return tidy(reported(effect, self.metric))

    def is_possible(self, mean: float) -> bool:
        low, high = self._possible
        return low - 1e-9 <= mean <= high + 1e-9

    def passes(self, mean: float) -> Mask:
        return self.simulate(self.test, self.scenario, mean)

    def power(self, mean: float) -> float:
        """Return the share of studies that support it, at the look at which the stage ends."""
        passes = self.passes(mean)
        ready = (passes if self.confirmatory else np.ones_like(passes)) & self.others
        return float((passes & stopping_looks(ready)).any(axis=0).mean())

    def false_support(self) -> float | None:
        """Return the share supported at the worse boundary of the null, if one is possible.

        A pass at any look counts, as it would if the other hypotheses were sure to be supported.
        """
        ends = {end for end in (self.test.claim.low, self.test.claim.high) if math.isfinite(end)}
        rates = (self.passes(end).any(axis=0).mean() for end in ends if self.is_possible(end))
        return max(map(float, rates), default=None)

    def detectable(self, target: float) -> float | None:
        """Return the effect nearest to the null that has that power, or None if none has."""
        (low, high), claim = self._possible, self.test.claim
        if self.hypothesis.direction == "equivalent":
            sign, start, end = -1, min(claim.high, high), max(self.centre, low)
        elif self.sign > 0:
            sign, start, end = 1, max(claim.low, low), high
        else:
            sign, start, end = -1, min(claim.high, high), low
        units, most = min(len(group.sizes) for group in self.scenario.groups), sign * (end - start)
        if most <= 0 or not units:
            return None
        quantile = NormalDist().inv_cdf
        errors = max(0.5, quantile(target) - quantile(max(self.test.levels[-1] / 2, 1e-300)))
        guess = 1.05 * errors * standard_error(self.scenario, start)
        if self.test.ranges or not guess:  # a bound allows for one unit at the far limit
            guess += min(most, LARGEST_DIFFERENCE) / units
        found = least_distance(lambda far: self.power(start + sign * far), target, guess, most)
        return None if found is None else float(f"{self.effect_at(start + sign * found):.4g}")

    @cached_property
    def _possible(self) -> tuple[float, float]:
        low, high = self.scenario.possible
        if self.metric.corpus and (limits := self.metric.limits):
            lows, highs = zip(*(group.span(limits) for group in self.scenario.groups), strict=True)
            return max(low, sum(lows)), min(high, sum(highs))
        return low, high
