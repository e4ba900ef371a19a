"""Power, by running the sign-flip test's own count on thousands of simulated studies."""

import math
from dataclasses import dataclass
from hashlib import sha256
from statistics import NormalDist

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from ledger.audit.statistics.decision import points
from ledger.audit.statistics.exact import AT_ONCE, Bytes, quantise, random_rows
from ledger.audit.statistics.scenarios import Floats, Scenario, shift_sums
from ledger.audit.statistics.signflip import count_extreme, smallest_p

STUDIES = 2_000
_MOST_ENUMERATED = 13
_MOST_FLIPPED = 100  # above this, the flipped sum is taken to be normal
_STUDIES_AT_ONCE = 100  # fresh flips for each block, so that their luck averages out
_HALVINGS = 30


@dataclass(frozen=True)
class PlannedTest:
    level: float
    margin: float
    either_way: bool
    seed: int

    def power(self, scenario: Scenario, effect: float) -> float:
        """Return the share of studies that pass. Every effect gets the same random numbers."""
        if smallest_p(scenario.clusters) >= self.level:
            return 0.0
        random = RandomState(list(sha256(f"{self.seed} power".encode()).digest()))
        if scenario.clusters <= _MOST_FLIPPED:
            passed = self.passes(scenario.differences(effect, STUDIES, random))
        else:
            total, squares = shift_sums(
                *scenario.sums(effect, STUDIES, random), scenario.clusters, self.margin
            )
            # On a lattice a flip moves the sum by two steps, so continuity costs one.
            claimed = np.abs(total) if self.either_way else total
            distance = claimed - (0.0 if self.margin else scenario.step)
            passed = distance > -NormalDist().inv_cdf(self.level / 2) * np.sqrt(squares) + 1e-300
        return int(passed.sum()) / STUDIES

    def detectable(self, scenario: Scenario, target: float) -> float | None:
        """Return the smallest effect with that power, to about 1%, or None if there is none."""
        low, high = max(-self.margin, scenario.lowest), scenario.reach
        if self.power(scenario, high) < target:
            return None
        start = low
        for _ in range(_HALVINGS):
            if high - low <= 0.005 * (high - start):
                break
            # The answer is usually near the start, so first close in by larger steps.
            middle = low + (high - low) / (8 if low == start else 2)
            low, high = (low, middle) if self.power(scenario, middle) >= target else (middle, high)
        return float(f"{high:.4g}")

    def passes(self, differences: Floats) -> NDArray[np.bool_]:
        """Say, for each row, whether p is below the level and the sum is on the claimed side."""
        passed = []
        for start in range(0, len(differences), _STUDIES_AT_ONCE):
            shifted = differences[start : start + _STUDIES_AT_ONCE].T + self.margin
            units = quantise(shifted.ravel().tolist(), self.margin)[0].reshape(shifted.shape)
            flips = self._flips(len(units), f"{self.seed} power {start}")
            pieces = np.array_split(flips, 1 + len(flips) * _STUDIES_AT_ONCE // AT_ONCE)
            p = count_extreme(units, pieces) / len(flips)
            passed.append((p < self.level) & points(units, 0 if self.either_way else 1))
        return np.concatenate(passed)

    def _flips(self, clusters: int, seed: str) -> Bytes:
        """Return enough flips to tell p from the level: all of them, if there are few."""
        enough = min(math.ceil(max(2_000, 20 / self.level)), 50_000)
        every = 2 ** (clusters - 1)  # the test is two-sided, so the last sign can stay as it is
        if clusters > _MOST_ENUMERATED and every > enough:
            return np.vstack(list(random_rows(seed, enough, math.ceil(clusters / 8))))
        bits = np.arange(every)[:, None] >> np.arange(clusters) & 1
        return np.packbits(bits, axis=1, bitorder="little")
