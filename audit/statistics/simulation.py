"""Power, by running a hypothesis's own test on thousands of simulated studies."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from ledger.audit.statistics.batch_tails import bounded_tails, flip_tails, t_tails
from ledger.audit.statistics.batches import STUDIES, Batch, Mask, draw
from ledger.audit.statistics.inference import Claim, Test
from ledger.audit.statistics.scenarios import Scenario
from ledger.stages.design.metrics import Range

_MOST_STEPS = 12  # of each phase of a search


@dataclass(frozen=True)
class PlannedTest:
    test: Test
    claim: Claim
    levels: tuple[float, ...]  # at each look; the looks divide the units equally
    seed: int = 0
    ranges: tuple[Range, ...] | None = None  # of each group, for `bounded` or as the guard of `t`
    floor: bool = False  # t's p is no less than the sign test allows

    def simulate(self, scenario: Scenario, mean: float) -> Mask:
        """Return, for each look and each study, whether the test passes at that true mean."""
        looks = range(1, len(self.levels) + 1)
        if not all(group.sizes for group in scenario.groups):
            return np.zeros((len(looks), STUDIES), bool)
        drawn, seed = [], f"{self.seed} power"
        with np.errstate(all="ignore"):
            for index, by_size in enumerate(scenario.distributions(mean)):
                group = scenario.groups[index]
                units = [-(-len(group.sizes) * look // len(looks)) for look in looks]
                drawn.append(draw(group, by_size, units, f"{seed} {index}"))
        return np.array(list(map(self.passes, zip(*drawn, strict=True), self.levels)))

    def passes(self, groups: Sequence[Batch], level: float) -> Mask:
        """Say, for each study, whether p is below the level and the estimate is as claimed."""
        low, high = self.claim.low, self.claim.high
        with np.errstate(all="ignore"):  # a study with no spread has no t, and does not pass
            mean = np.sum([group.mean for group in groups], axis=0)
            if low == high:
                above = self._shown(groups, 1, low, level, mean > low)
                return above | self._shown(groups, -1, high, level, mean < high)
            above = self._shown(groups, 1, low, level, (low < mean) & (mean < high))
            return self._shown(groups, -1, high, level, above)

    def _shown(
        self, groups: Sequence[Batch], sign: int, end: float, level: float, rows: Mask
    ) -> Mask:
        """Say which of `rows` show the mean to lie beyond `end`, on the side that `sign` gives."""
        if math.isinf(end) or not rows.any():
            return rows
        groups = [(group if sign > 0 else group.negated()).rows(rows) for group in groups]
        threshold, tail = sign * end, level / 2 * (1 - 1e-12)  # a p at the level does not pass
        if self.test == "sign-flip":
            passed = flip_tails(groups[0], threshold, tail, f"{self.seed} power flips") < tail
        elif self.test == "t":
            passed = t_tails(groups, threshold) < tail
            if self.floor:
                passed &= 0.5 ** groups[0].total(groups[0].values != 0) < tail
        else:
            passed = np.ones(len(groups[0].values), bool)
        if self.ranges and passed.any():
            lows = [low if sign > 0 else -high for low, high in self.ranges]
            left = [group.rows(passed) for group in groups]
            passed[passed.copy()] = bounded_tails(left, lows, threshold, tail) < tail
        shown = rows.copy()
        shown[rows] = passed
        return shown


def stopping_looks(ready: Mask) -> Mask:
    """Return the look at which each study ends: the first at which it is `ready`, or the last."""
    ready = np.vstack([ready[:-1], np.ones_like(ready[-1:])])
    return np.asarray(ready & (ready.cumsum(axis=0) == 1))


def standard_error(scenario: Scenario, mean: float) -> float:
    """Return the estimate's standard error, but for any weights."""
    terms = [
        by_size[size].sd * math.sqrt(units) / len(group.sizes)
        for group, by_size in zip(scenario.groups, scenario.distributions(mean), strict=True)
        for size, units in Counter(group.sizes).items()
    ]
    return math.hypot(*terms)


def least_distance(
    power: Callable[[float], float], target: float, guess: float, most: float
) -> float | None:
    """Return the least distance from the null with that power, to about 1%, or None if none has.

    The search works outwards, since power can fall again where all values reach a limit.
    """

    def excess(found: float) -> float:
        """Return a measure of power that is nearly a line in the distance."""
        quantile = NormalDist().inv_cdf
        return quantile(min(0.9995, max(0.0005, found))) - quantile(target)

    (near, under), far = (0.0, excess(0.0)), min(guess, most / 2)
    for step in range(_MOST_STEPS):
        if (over := excess(power(far))) >= 0:
            break
        if far >= most:
            return None
        near, under = far, over
        far *= 1.25 if over > -0.5 else 2 + step
        far = most if near > 0.96 * most else min(far, near / 2 + most / 2)
    else:
        return None
    for _ in range(_MOST_STEPS):
        if far - near <= 0.01 * far or over < 0.015:
            break
        middle = near + (far - near) * min(0.9, max(0.1, (0.005 - under) / (over - under)))
        if (found := excess(power(middle))) > -0.01:
            far, over = middle, found
        else:
            near, under = middle, found
    return far
