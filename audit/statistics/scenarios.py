"""Scenarios for power: the cluster differences that an assumed effect would give.

Effects and differences are signed so that the claimed direction is positive.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import Protocol

import numpy as np
from numpy.random import RandomState  # unlike Generator, it keeps its stream across releases
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_BLOCK = 100  # studies drawn at once, which bounds the memory


class Scenario(Protocol):
    clusters: int
    lowest: float  # of the possible effects
    highest: float
    reach: float  # an effect beyond which power grows no more
    step: float  # of the lattice on which the differences lie, or 0

    def differences(self, effect: float, studies: int, random: RandomState) -> Floats:
        """Draw cluster differences, with a row for each study."""

    def sums(self, effect: float, studies: int, random: RandomState) -> tuple[Floats, Floats]:
        """Draw each study's sum and sum of squares, without drawing every cluster."""


class ShiftScenario:
    """Differences that are the effect plus noise, which is normal or has the shape of `seen`."""

    lowest, highest, step = -math.inf, math.inf, 0.0

    def __init__(self, clusters: int, sd: float, seen: Sequence[float] = ()) -> None:
        self.clusters, self.sd, self.reach = clusters, sd, 64 * sd
        self._values, counts = np.unique(np.asarray(seen, float), return_counts=True)
        self._chances = counts / max(len(seen), 1)
        if seen:
            # Scaled to the sample's sd, which plain resampling would understate.
            self._values = (self._values - np.mean(seen)) * sd / np.std(seen)
        self._noise: dict[int, tuple[Floats, Floats]] = {}

    def differences(self, effect: float, studies: int, random: RandomState) -> Floats:
        shape = studies, self.clusters
        if self._values.size:
            return np.asarray(effect + random.choice(self._values, shape, p=self._chances))
        return random.normal(effect, self.sd, shape)

    def sums(self, effect: float, studies: int, random: RandomState) -> tuple[Floats, Floats]:
        n = self.clusters
        if studies not in self._noise and self._values.size:
            self._noise[studies] = _sums(self._values, self._chances, n, studies, random)
        elif studies not in self._noise:
            total = random.normal(0, self.sd * math.sqrt(n), studies)
            spread = self.sd**2 * random.chisquare(n - 1, studies)
            self._noise[studies] = total, spread + total**2 / n
        return shift_sums(*self._noise[studies], n, effect)


class RateScenario:
    """A 0/1 metric. A trial scores 1 if its uniform draw is below its arm's rate.

    With chance √correlation that draw is the one that its item shares, and otherwise its own.
    `trials` counts an item's trials in the treatment and in the control.
    """

    def __init__(
        self, sizes: list[int], trials: Sequence[int], rate: float, correlation: float, sign: int
    ) -> None:
        self.clusters, self._sizes = len(sizes), Counter(sizes)
        self._trials, self._rate, self._sign = trials, rate, sign
        self._shared, self._units = math.sqrt(correlation), math.lcm(*trials)
        self.lowest, self.highest = (-rate, 1 - rate) if sign > 0 else (rate - 1, rate)
        self.reach, self.step = self.highest, 1 / (self._units * math.lcm(*self._sizes))

    def differences(self, effect: float, studies: int, random: RandomState) -> Floats:
        kinds = self._kinds(effect)
        return np.hstack([random.choice(values, (studies, n), p=p) for values, p, n in kinds])

    def sums(self, effect: float, studies: int, random: RandomState) -> tuple[Floats, Floats]:
        total, squares = np.sum([_sums(*kind, studies, random) for kind in self._kinds(effect)], 0)
        return total, squares

    def _kinds(self, effect: float) -> list[tuple[Floats, Floats, int]]:
        """Return each cluster size's possible differences, their chances, and its count."""
        item, kinds = self._item(effect), []
        for size, clusters in self._sizes.items():
            most = size * self._units
            chances = np.fft.irfft(np.fft.rfft(item, 2 * most + 1) ** size, 2 * most + 1)
            real = np.flatnonzero(chances > 1e-10)
            values = self._sign * (real - most) / most
            kinds.append((values, chances[real] / chances[real].sum(), clusters))
        return kinds

    def _item(self, effect: float) -> Floats:
        """Return the distribution of one item's difference, from -1 to 1 in steps of 1 / units."""
        rates = min(1.0, max(0.0, self._rate + self._sign * effect)), self._rate
        edges, chances = [0.0, *sorted(rates), 1.0], np.zeros(2 * self._units + 1)
        for low, high in pairwise(edges):  # where the shared draw falls
            treatment, control = (
                self._arm(trials, self._shared * (high <= rate) + (1 - self._shared) * rate)
                for trials, rate in zip(self._trials, rates, strict=True)
            )
            chances += (high - low) * np.convolve(treatment, control[::-1])
        return chances

    def _arm(self, trials: int, chance: float) -> Floats:
        binomial = np.fft.irfft(np.fft.rfft([1 - chance, chance], trials + 1) ** trials, trials + 1)
        chances = np.zeros(self._units + 1)
        chances[:: self._units // trials] = binomial
        return chances


def shift_sums(total: Floats, squares: Floats, count: int, by: float) -> tuple[Floats, Floats]:
    """Return the sum and the sum of squares of `count` values, once `by` is added to each."""
    return total + count * by, np.maximum(squares + 2 * by * total + count * by**2, 0)


def _sums(
    values: Floats, chances: Floats, count: int, studies: int, random: RandomState
) -> tuple[Floats, Floats]:
    """Draw each study's sum and sum of squares of `count` values, by the cheaper of two ways."""
    if len(values) <= count:
        blocks = (min(_BLOCK, studies - start) for start in range(0, studies, _BLOCK))
        powers = np.stack([values, values**2], axis=1)
        both = np.vstack([random.multinomial(count, chances, size) @ powers for size in blocks])
        return both[:, 0], both[:, 1]
    drawn = random.choice(values, (studies, count), p=chances)
    return drawn.sum(axis=1), (drawn**2).sum(axis=1)
