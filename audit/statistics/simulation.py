"""The sign-flip test on thousands of imagined studies at once."""

import math
from dataclasses import dataclass
from hashlib import sha256
from statistics import NormalDist

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from ledger.audit.statistics.scenarios import Floats, Scenario, moved
from ledger.audit.statistics.signflip import smallest_p

STUDIES = 2_000
_MOST_ENUMERATED = 13
_MOST_FLIPPED = 100  # above this, the flipped sum is taken to be normal
_STUDIES_PER_FLIPS = 200  # fresh flips for each block, so that their luck averages out
_HALVINGS = 30


@dataclass(frozen=True)
class PlannedTest:
    level: float
    margin: float
    either_way: bool
    seed: int

    def power(self, world: Scenario, effect: float) -> float:
        """Every effect gets the same random numbers, which keeps the curve smooth."""
        if smallest_p(world.clusters) >= self.level:
            return 0.0
        random = RandomState(list(sha256(f"{self.seed} power".encode()).digest()))
        if world.clusters <= _MOST_FLIPPED:
            passed = self.passes(world.differences(effect, STUDIES, random), random)
        else:
            total, squares = moved(
                *world.sums(effect, STUDIES, random), world.clusters, self.margin
            )
            # On a lattice a flip moves the sum by two steps, so continuity costs one.
            distance = self._claimed(total) - (0.0 if self.margin else world.step)
            passed = distance > -NormalDist().inv_cdf(self.level / 2) * np.sqrt(squares) + 1e-300
        return int(passed.sum()) / STUDIES

    def detectable(self, world: Scenario, target: float) -> float | None:
        """The smallest effect with that power, to about 1%. None if there is no such effect."""
        low, high = max(-self.margin, world.lowest), world.reach
        if self.power(world, high) < target:
            return None
        start = low
        for _ in range(_HALVINGS):
            if high - low <= 0.005 * (high - start):
                break
            # The answer is usually near the start, so first close in by larger steps.
            middle = low + (high - low) / (8 if low == start else 2)
            low, high = (low, middle) if self.power(world, middle) >= target else (middle, high)
        return float(f"{high:.4g}")

    def passes(self, differences: Floats, random: RandomState) -> NDArray[np.bool_]:
        """For each row, whether p is below the level and the sum is on the claimed side."""
        shifted, passed = differences + self.margin, []
        # Single precision halves the work, and scaling each row keeps it in range.
        sizes = np.abs(shifted).sum(axis=1, keepdims=True)
        shifted = (shifted / np.where(sizes > 0, sizes, 1)).astype(np.float32)
        for start in range(0, len(shifted), _STUDIES_PER_FLIPS):
            block = shifted[start : start + _STUDIES_PER_FLIPS]
            signs = self._signs(block.shape[1], random)
            observed = self._claimed(block.sum(axis=1, dtype=float)) - 1e-6  # ties count
            extreme = np.abs(block @ signs) >= observed.astype(np.float32)[:, None]
            passed.append(np.count_nonzero(extreme, axis=1) / signs.shape[1] < self.level)
        return np.concatenate(passed)

    def _claimed(self, total: Floats) -> Floats:
        return np.abs(total) if self.either_way else total

    def _signs(self, clusters: int, random: RandomState) -> NDArray[np.float32]:
        """A column for each flip. The test is two-sided, so the last sign can stay as it is."""
        flips = min(math.ceil(max(2_000, 50 / self.level)), 50_000)
        bits: NDArray[np.integer]
        if clusters <= _MOST_ENUMERATED or 2 ** (clusters - 1) <= flips:
            bits = np.arange(2 ** (clusters - 1)) >> np.arange(clusters)[:, None] & 1
        else:
            stream = np.frombuffer(random.bytes(-(-clusters * flips // 8)), np.uint8)
            bits = np.unpackbits(stream, count=clusters * flips).reshape(clusters, flips)
        return np.asarray(1 - 2 * bits.astype(np.float32), np.float32)
