"""The mean over clusters, with its 95% interval."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ledger.audit.statistics.exact import (
    AT_ONCE,
    RESULT_BITS,
    denoise,
    finite,
    quantise,
    random_rows,
    tidy,
)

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
    """Return the mean and its interval. One value gives no interval, and no value gives no mean."""
    return estimates([values], seed, method)[0]


def estimates(series: Sequence[Sequence[float]], seed: str, method: str = "auto") -> list[Estimate]:
    """Return the `estimate` of each series. Those of one length share their resamples."""
    found, resampled = {}, defaultdict(list)
    for place, values in enumerate(series):
        if len(values) < 2:
            found[place] = Estimate(tidy(values[0]) if values else None)
        elif method == "t" or (method == "auto" and len(values) < FEWEST_TO_BOOTSTRAP):
            found[place] = _rounded(values, *_student(values), "t")
        else:
            resampled[len(values)].append(place)
    for places in resampled.values():
        for place, ends in zip(places, _bootstrap([series[p] for p in places], seed), strict=True):
            found[place] = _rounded(series[place], *ends, "bootstrap")
    return [found[place] for place in range(len(series))]


def _rounded(values: Sequence[float], low: float, high: float, method: str) -> Estimate:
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


def _bootstrap(series: Sequence[Sequence[float]], seed: str) -> Iterator[tuple[float, float]]:
    """Yield percentile intervals. Each 32 random bits u pick the cluster ⌊u·n / 2³²⌋."""
    quantised = [quantise(sorted(values), 0.0, bits=53) for values in series]  # no ties to keep
    count, totals = len(series[0]), []
    step = max(1, AT_ONCE // count)
    for block in random_rows(seed, RESAMPLES, 4 * count):
        for start in range(0, len(block), step):
            picks = np.multiply(block[start : start + step].view("<u4"), count, dtype=np.int64)
            picks >>= 32
            totals.append([units.take(picks).sum(axis=1) for units, _ in quantised])
    tail = RESAMPLES // 40
    for ordered, (_, unit) in zip(np.sort(np.hstack(totals)), quantised, strict=True):
        yield int(ordered[tail - 1]) / count * unit, int(ordered[-tail]) / count * unit
