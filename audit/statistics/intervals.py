"""The mean over clusters, with its 95% interval."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from audit.statistics.exact import RESULT_BITS, denoise, finite, quantise, random_rows, tidy

RESAMPLES = 10_000
FEWEST_TO_BOOTSTRAP = 30  # below this the percentile bootstrap is too narrow


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None = None
    high: float | None = None
    method: str | None = None


def mean(values: Sequence[float]) -> float:
    try:
        return math.fsum(values) / len(values)
    except OverflowError:
        return finite(2 * math.fsum(value / 2 / len(values) for value in values))


def estimate(values: Sequence[float], seed: str, method: str = "auto") -> Estimate:
    """One value has no interval, and none has no mean."""
    if len(values) < 2:
        return Estimate(tidy(values[0]) if values else None)
    if method == "auto":
        method = "t" if len(values) < FEWEST_TO_BOOTSTRAP else "bootstrap"
    low, high = _student(values) if method == "t" else _bootstrap(values, seed)
    # A side condition may be "at most 0", which 1e-17 would fail.
    largest = max(map(abs, values))
    centre, low, high = (tidy(denoise(x, largest, RESULT_BITS)) for x in (mean(values), low, high))
    return Estimate(centre, low, high, method)


def _student(values: Sequence[float]) -> tuple[float, float]:
    from scipy.special import stdtrit  # slow to import

    count, centre = len(values), mean(values)
    # hypot, because plain squares overflow above 1e154 and vanish below 1e-162.
    error = math.hypot(*(value - centre for value in values)) / math.sqrt(count * (count - 1))
    half_width = float(stdtrit(count - 1, 0.975)) * error
    return centre - half_width, centre + half_width


def _bootstrap(values: Sequence[float], seed: str) -> tuple[float, float]:
    """Each 32 random bits u pick the cluster ⌊u·n / 2³²⌋."""
    units, unit = quantise(sorted(values), 0.0, bits=53)  # no ties to keep, so every bit
    count = len(units)
    totals = [
        units[(block.view("<u4").astype(np.int64) * count) >> 32].sum(axis=1)
        for block in random_rows(seed, RESAMPLES, 4 * count)
    ]
    ordered, tail = np.sort(np.concatenate(totals)), RESAMPLES // 40
    return int(ordered[tail - 1]) / count * unit, int(ordered[-tail]) / count * unit
