"""Student's t test, which is Welch's for several groups, with a guard against skew."""

import math
from dataclasses import dataclass

import numpy as np

from ledger.audit.statistics.sample import Floats, Group, Sample, Tail

LEAST_SKEW = 0.1  # values with less count as symmetric
_LARGEST_T = 1e50  # its cube is finite


@dataclass(frozen=True)
class Spread:
    error: float  # the standard error of the estimate
    freedom: float  # its degrees of freedom
    skew: float  # of the estimate, which is the values' skew / √n


def spread(sample: Sample) -> Spread | None:
    """Return the estimate's spread, or None if a group has under two values or no group varies."""
    if sample.mean is None or any(len(group.values) < 2 for group in sample.groups):
        return None
    unit = sample.magnitude  # plain squares overflow above 1e154 and vanish below 1e-162
    varied = [g for g in sample.groups if max(g.values) - min(g.values) > g.noise(sample.scale)]
    influences = [_influences(group, unit) for group in varied]
    error = math.hypot(*(math.hypot(*each.tolist()) for each in influences))
    if not error * unit:
        return None
    inverse = skew = 0.0
    for group, each in zip(varied, influences, strict=True):
        weights, shares = group.relative_weights, each / error
        effective = _total(weights) ** 2 / _total(weights * weights)  # Kish's sample size
        inverse += _total(shares * shares) ** 2 / max(1.0, effective - 1)
        skew += _total(shares * shares * shares)
    return Spread(error * unit, 1 / inverse, skew)


def t_tail(sample: Sample) -> Tail | None:
    """Return the larger of the plain tail and that after Hall's transformation, if there is any.

    Hall (1992), "On the removal of skewness by transformation". It rises with t, as a tail needs.
    """
    from scipy.special import stdtr  # slow to import

    centre, found = sample.mean, spread(sample)
    if centre is None or found is None:
        return None
    count = sum(len(group.values) for group in sample.groups)
    skew = found.skew if abs(found.skew) * math.sqrt(count) >= LEAST_SKEW else 0.0

    def tail(threshold: float) -> float:
        t = max(-_LARGEST_T, min(_LARGEST_T, (centre - threshold) / found.error))
        transformed = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
        return float(stdtr(found.freedom, -min(t, transformed)))

    return tail


def _influences(group: Group, unit: float) -> Floats:
    """Return terms whose squares add up to the jackknife's variance of the mean, in `unit`s."""
    weights, count = group.relative_weights, len(group.values)
    others = np.maximum(_total(weights) - weights, np.finfo(float).eps)
    residuals = np.asarray(group.values, float) / unit - group.mean / unit
    return np.asarray(math.sqrt(1 - 1 / count) * weights * residuals / others)


def _total(terms: Floats) -> float:
    return math.fsum(terms.tolist())  # NumPy's order of addition depends on the processor
