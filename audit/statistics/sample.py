"""What a test is given: groups of independent values, whose means add up to the estimand."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from ledger.audit.statistics.exact import INPUT_BITS, RESULT_BITS, finite, resolution
from ledger.audit.statistics.intervals import mean

Floats = NDArray[np.float64]
# The one-sided p-value of "the estimand is above this threshold". It rises with the threshold.
Tail = Callable[[float], float]


@dataclass(frozen=True)
class Group:
    values: Sequence[float]  # one for each independent unit
    range: tuple[float, float] | None = None  # of these values
    weights: Sequence[float] | None = None  # positive

    @cached_property
    def has_mean(self) -> bool:
        """Say whether there are values, all finite, and whether any weights are positive."""
        weighed = self.weights is None or all(0 < weight < math.inf for weight in self.weights)
        return weighed and len(self.values) > 0 and all(map(math.isfinite, self.values))

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """Return the smallest value and the largest. The group must not be empty."""
        return float(min(self.values)), float(max(self.values))

    @cached_property
    def relative_weights(self) -> Floats:
        """Return each weight as a share of the largest."""
        if self.weights is None:
            return np.ones(len(self.values))
        return np.asarray(np.divide(self.weights, max(self.weights)), float)

    @cached_property
    def mean(self) -> float:
        """Return the weighted mean. The group must not be empty."""
        weights = self.relative_weights
        return finite(mean((weights * self.values).tolist()) / mean(weights.tolist()))

    @property
    def limits(self) -> tuple[float, float]:
        """Return the range, widened to hold every value. An unknown range is infinite."""
        low, high = self.range or (-math.inf, math.inf)
        return min(low, self.extremes[0]), max(high, self.extremes[1])

    def noise(self, scale: float) -> float:
        """Return how far rounding alone may set two values apart. See `Sample.scale`."""
        largest = max(map(abs, self.extremes))
        return max(resolution(largest, RESULT_BITS), resolution(scale, INPUT_BITS))

    def negated(self) -> "Group":
        """Return the mirror image, in which "below" becomes "above"."""
        mirrored = None if self.range is None else (-self.range[1], -self.range[0])
        return Group([-value for value in self.values], mirrored, self.weights)


@dataclass(frozen=True)
class Sample:
    groups: Sequence[Group]  # independent of each other; a control comes already negated
    discordant: int | None = None  # differences that are not zero, of paired arms with no margin
    scale: float = 0.0  # the largest magnitude that went into the values
    guard: "Sample | None" = None  # t claims no more than the bounded test does on this

    @property
    def mean(self) -> float | None:
        """Return the sum of the groups' means, or None if a group has none."""
        if not self.groups or not all(group.has_mean for group in self.groups):
            return None
        return finite(len(self.groups) * mean([group.mean for group in self.groups]))

    @property
    def limits(self) -> tuple[float, float]:
        """Return the least and the most that the estimand can be. No group may be empty."""
        lows, highs = zip(*(group.limits for group in self.groups), strict=True)
        return sum(lows), sum(highs)

    @property
    def magnitude(self) -> float:
        """Return the largest absolute value. No group may be empty."""
        return max(max(map(abs, group.extremes)) for group in self.groups)

    def negated(self) -> "Sample":
        """Return the mirror image, in which "below" becomes "above"."""
        groups = [group.negated() for group in self.groups]
        return replace(self, groups=groups, guard=self.guard and self.guard.negated())
