"""What a test is given: groups of independent values, whose means add up to the estimand."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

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

    @property
    def relative_weights(self) -> Floats:
        """Return each weight as a share of the largest."""
        if self.weights is None:
            return np.ones(len(self.values))
        return np.asarray(np.divide(self.weights, max(self.weights)), float)

    @property
    def mean(self) -> float:
        """Return the weighted mean. The group must not be empty."""
        weights = self.relative_weights
        return finite(mean((weights * self.values).tolist()) / mean(weights.tolist()))

    @property
    def limits(self) -> tuple[float, float]:
        """Return the range, widened to hold every value. An unknown range is infinite."""
        low, high = self.range or (-math.inf, math.inf)
        return min(low, min(self.values)), max(high, max(self.values))

    def noise(self, scale: float) -> float:
        """Return how far rounding alone may set two values apart. See `Sample.scale`."""
        largest = max(map(abs, self.values))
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
        """Return the sum of the groups' means, or None if a group is empty."""
        if not self.groups or not all(len(group.values) for group in self.groups):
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
        return max(max(map(abs, group.values)) for group in self.groups)

    def negated(self) -> "Sample":
        """Return the mirror image, in which "below" becomes "above"."""
        groups = [group.negated() for group in self.groups]
        return replace(self, groups=groups, guard=self.guard and self.guard.negated())
