"""Scenarios for power: the distribution of each unit's value, given the true mean of a contrast.

Every distribution is a finite list of values, so that one way of drawing studies serves them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from itertools import pairwise
from statistics import NormalDist
from typing import Protocol

import numpy as np

from ledger.audit.statistics.sample import Floats
from ledger.stages.design.metrics import Range, signed_range

UNLIMITED: Range = (-math.inf, math.inf)
_QUANTILES = 1_024  # that stand for a normal distribution


@dataclass(frozen=True)
class GroupLayout:
    """The planned units of one independent group of cells."""

    sizes: tuple[int, ...]  # the items in each unit
    signs: tuple[int, ...]  # of each cell
    trials: tuple[int, ...]  # of one item in one unit, in each cell
    weighted: bool = False  # by size

    def span(self, limits: Range) -> Range:
        """Return the range of a unit's value, if each cell's mean lies within `limits`."""
        return signed_range(self.signs, limits)


@dataclass(frozen=True, eq=False)
class Distribution:
    values: Floats
    chances: Floats

    @property
    def mean(self) -> float:
        return float((self.values * self.chances).sum())

    @property
    def sd(self) -> float:
        return math.hypot(*((self.values - self.mean) * np.sqrt(self.chances)).tolist())


def mixture(parts: Sequence[tuple[float, Distribution]]) -> Distribution:
    """Return the distribution that is each part as often as its weight says."""
    values, places = np.unique(np.concatenate([d.values for _, d in parts]), return_inverse=True)
    chances = np.bincount(places, np.concatenate([weight * d.chances for weight, d in parts]))
    return Distribution(values[chances > 0], chances[chances > 0] / chances.sum())


class Scenario(Protocol):
    @property
    def groups(self) -> tuple[GroupLayout, ...]: ...

    @property
    def ends(self) -> Range | None:
        """The two values of a trial, if it can have no others."""

    @property
    def possible(self) -> Range:
        """The least and the most that the true mean can be."""

    def distributions(self, mean: float) -> list[dict[int, Distribution]]:
        """Return, for each group, the distribution of a unit's value by the unit's size."""


@dataclass(frozen=True)
class SpreadScenario:
    """Values with a given standard deviation: normal, or beta where `limits` leave no room.

    The groups start from the middle of their ranges, and share the effect equally.
    """

    groups: tuple[GroupLayout, ...]
    sd: float
    limits: Range | None = None  # of a cell's mean
    ends: Range | None = None

    @property
    def possible(self) -> Range:
        lows, highs = zip(*(g.span(self.limits or UNLIMITED) for g in self.groups), strict=True)
        return sum(lows), sum(highs)

    def distributions(self, mean: float) -> list[dict[int, Distribution]]:
        spans = [group.span(self.limits or UNLIMITED) for group in self.groups]
        middles = [low / 2 + high / 2 if math.isfinite(high - low) else 0.0 for low, high in spans]
        share = (mean - sum(middles)) / len(spans)
        return [
            dict.fromkeys(group.sizes, _spread_about(middle + share, self.sd, *span))
            for group, middle, span in zip(self.groups, middles, spans, strict=True)
        ]


@dataclass(frozen=True)
class RateScenario:
    """A 0/1 metric. A trial scores 1 if its uniform draw is below its cell's rate.

    With chance √correlation that draw is the one that its item shares, and otherwise its own.
    The first cell carries the effect, and all others have `rate`.
    """

    groups: tuple[GroupLayout, ...]
    rate: float
    correlation: float
    ends: Range = (0, 1)

    @property
    def possible(self) -> Range:
        others = self.rate * (sum(sum(group.signs) for group in self.groups) - 1)
        return others, others + 1

    def distributions(self, mean: float) -> list[dict[int, Distribution]]:
        rates = [[self.rate] * len(group.signs) for group in self.groups]
        rates[0][0] = min(1.0, max(0.0, mean - self.possible[0]))
        found = []
        for group, own in zip(self.groups, rates, strict=True):
            item, span = self._item(group, own), group.span(self.ends)
            found.append({size: _mean_of(size, item, span) for size in set(group.sizes)})
        return found

    def _item(self, group: GroupLayout, rates: list[float]) -> Floats:
        """Return the chances of one item's values, in equal steps across their range."""
        steps, shared = math.lcm(*group.trials), math.sqrt(self.correlation)
        chances = np.zeros(steps * len(rates) + 1)
        for low, high in pairwise(sorted({0.0, *rates, 1.0})):  # where the shared draw falls
            cells = []
            for sign, trials, rate in zip(group.signs, group.trials, rates, strict=True):
                chance, cell = shared * (high <= rate) + (1 - shared) * rate, np.zeros(steps + 1)
                cell[:: steps // trials] = _sum_of(trials, np.array([1 - chance, chance]))
                cells.append(cell[::sign])
            chances += (high - low) * reduce(np.convolve, cells)
        return chances


@dataclass(frozen=True)
class PilotScenario:
    """Values with the shape of a pilot's, at `spread` times their standard deviation.

    The first group carries the effect, and the others keep the pilot's means.
    """

    groups: tuple[GroupLayout, ...]
    seen: tuple[tuple[float, ...], ...]  # in each group
    limits: Range | None = None  # of a cell's mean
    ends: Range | None = None
    spread: float = 1.0

    @property
    def possible(self) -> Range:
        first, others = self.groups[0], sum(self._other_means())
        discrete = self._is_discrete(first, np.array(self.seen[0]))
        low, high = first.span((self.ends if discrete else self.limits) or UNLIMITED)
        return others + low, others + high

    @property
    def sd(self) -> float:
        """The pilot's standard deviation, as the root mean square over its groups."""
        return math.sqrt(np.mean([np.var(values, ddof=1) for values in self.seen]))

    @property
    def keeps_ties(self) -> bool:
        return all(map(self._is_discrete, self.groups, map(np.array, self.seen)))

    def spread_at(self, quantile: float) -> float:
        """Return a quantile of the true standard deviation, as a multiple of the pilot's.

        The sample variance is taken to be chi-squared. Heavy tails cost it degrees of freedom.
        """
        from scipy.special import chdtri  # slow to import

        shares, freedoms = [], []
        for values in self.seen:
            count, squares = len(values), ((np.array(values) - np.mean(values)) / self.sd) ** 2
            if variance := squares.mean():
                excess = ((squares / variance) ** 2).mean() - (count - 3) / (count - 1)
                shares.append(variance)
                freedoms.append(min(count - 1, 2 * count / excess))
        freedom = sum(shares) ** 2 / (np.square(shares) / freedoms).sum()
        return math.sqrt(freedom / chdtri(freedom, quantile))

    def distributions(self, mean: float) -> list[dict[int, Distribution]]:
        others, found = self._other_means(), []
        means = [mean - sum(others), *others]
        for group, values, own in zip(self.groups, map(np.array, self.seen), means, strict=True):
            move = self._reweighted if self._is_discrete(group, values) else self._shifted
            found.append(dict.fromkeys(group.sizes, move(group, values, own)))
        return found

    def _other_means(self) -> list[float]:
        """Return the means of all groups but the first. A rate moves to give the `spread`."""
        means = []
        for group, values in zip(self.groups[1:], map(np.array, self.seen[1:]), strict=True):
            mean = float(values.mean())
            if self.ends and sum(group.signs) and self._is_discrete(group, values):
                low, high = group.span(self.ends)
                room = (high - low) ** 2 / 4 - (mean - low) * (high - mean) * self.spread**2
                middle = low / 2 + high / 2
                mean = middle + math.copysign(math.sqrt(max(0.0, room)), mean - middle)
            means.append(mean)
        return means

    def _is_discrete(self, group: GroupLayout, values: Floats) -> bool:
        """Say whether the values are so coarse that a shift would change how a test sees them."""
        if self.ends is None or self.limits is None:
            return False
        extreme = np.isin(values, group.span(self.ends))
        return bool(extreme.all() if sum(group.signs) else (extreme | (values == 0)).mean() >= 0.5)

    def _shifted(self, group: GroupLayout, values: Floats, mean: float) -> Distribution:
        """Return the values moved to `mean`, and cut to the range."""
        # Plain resampling would understate the variance by a factor of (n - 1) / n.
        stretch = self.spread * math.sqrt(len(values) / (len(values) - 1))
        noise, counts = np.unique((values - values.mean()) * stretch, return_counts=True)
        (low, high), chances = group.span(self.limits or UNLIMITED), counts / len(values)
        if low <= mean + noise[0] and mean + noise[-1] <= high:
            return Distribution(mean + noise, chances)
        under, over = low - noise[-1], high - noise[0]
        for _ in range(50):
            shift = under / 2 + over / 2
            found = Distribution(np.clip(shift + noise, low, high), chances)
            under, over = (shift, over) if found.mean < mean else (under, shift)
        return found

    def _reweighted(self, group: GroupLayout, values: Floats, mean: float) -> Distribution:
        """Return the values with other chances: ties stay ties, and differences change sign.

        A mean beyond the reach of that takes in an end of the range.
        """
        assert self.ends is not None
        low, high = (
            Distribution(np.array([end], float), np.ones(1)) for end in group.span(self.ends)
        )
        anchors = [low, high]
        if not sum(group.signs) and len(sizes := np.abs(values[values != 0])):
            discordant = min(1.0, len(sizes) / len(values) * self.spread**2)
            chances = np.append(np.full(len(sizes), discordant / len(sizes)), 1 - discordant)
            anchors[1:1] = [Distribution(sign * np.append(sizes, 0), chances) for sign in (-1, 1)]
        under, over = next(
            (pair for pair in pairwise(anchors) if mean <= pair[1].mean), anchors[-2:]
        )
        share = min(1.0, max(0.0, (mean - under.mean) / (over.mean - under.mean or 1.0)))
        return mixture([(1 - share, under), (share, over)])


@cache
def _standard_normal() -> Floats:
    values = np.array([NormalDist().inv_cdf((n + 0.5) / _QUANTILES) for n in range(_QUANTILES)])
    return np.asarray(values / values.std())


def _spread_about(mean: float, sd: float, low: float, high: float) -> Distribution:
    """Return a distribution within the range. If none has so large an sd, return the widest."""
    from scipy.special import betainc  # slow to import

    normal = mean + sd * _standard_normal()
    if low <= normal[0] and normal[-1] <= high:
        return Distribution(normal, np.full(_QUANTILES, 1 / _QUANTILES))
    share, sd = min(1.0, max(0.0, (mean - low) / (high - low))), sd / (high - low)
    if sd >= 0.999 * math.sqrt(share * (1 - share)):
        return Distribution(np.array([low, high], float), np.array([1 - share, share]))
    size = share / sd * (1 - share) / sd - 1
    a, b = share * size, (1 - share) * size
    edges = np.union1d(np.linspace(0, 1, 129), np.clip(share + sd * np.linspace(-8, 8, 257), 0, 1))
    chances, moments = np.diff(betainc(a, b, edges)), share * np.diff(betainc(a + 1, b, edges))
    real = chances > 1e-10
    values = low + (high - low) * np.clip(moments[real] / chances[real], 0, 1)
    return Distribution(values, chances[real] / chances[real].sum())


def _sum_of(count: int, chances: Floats) -> Floats:
    """Return the chances of a sum of `count` whole numbers, each of which has these chances."""
    length = count * (len(chances) - 1) + 1
    return np.fft.irfft(np.fft.rfft(chances, length) ** count, length)


def _mean_of(count: int, item: Floats, span: Range) -> Distribution:
    chances = _sum_of(count, item)
    real, steps = np.flatnonzero(chances > 1e-10), len(chances) - 1
    values = (span[0] * (steps - real) + span[1] * real) / steps  # so that a tie is exactly 0
    return Distribution(values, chances[real] / chances[real].sum())
