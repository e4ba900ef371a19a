"""Student's t test, which is Welch's for several groups, with a guard against skew."""

import math
from collections.abc import Sequence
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
    varied = [g for g in sample.groups if g.extremes[1] - g.extremes[0] > g.noise(sample.scale)]
    influences = [_influences(group, unit) for group in varied]
    errors = [math.hypot(*each.tolist()) for each in influences]
    if not (error := math.hypot(*errors)) * unit:
        return None
    inverse = skew = 0.0
    for group, each in zip(varied, influences, strict=True):
        shares = each / error
        inverse += _total(shares * shares) ** 2 / _freedom(group)
        skew += _total(shares * shares * shares)
    if len(varied) < len(sample.groups):
        # Welch takes a group of equal values to be known exactly, but a few units often miss a
        # rare event. The pooled error allows for that, and is the same if the sizes are equal.
        error = max(error, _pooled_error(sample.groups, varied, errors))
    return Spread(error * unit, 1 / inverse, skew) if math.isfinite(error * unit) else None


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
        t = (centre / 2 - threshold / 2) / found.error * 2  # halves cannot overflow
        t = max(-_LARGEST_T, min(_LARGEST_T, t))
        transformed = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
        return float(stdtr(found.freedom, -min(t, transformed)))

    return tail


def _influences(group: Group, unit: float) -> Floats:
    """Return terms whose squares add up to the jackknife's variance of the mean, in `unit`s."""
    weights, count = group.relative_weights, len(group.values)
    others = np.maximum(_total(weights) - weights, np.finfo(float).eps)
    residuals = np.asarray(group.values, float) / unit - group.mean / unit
    return np.asarray(math.sqrt(1 - 1 / count) * weights * residuals / others)


def _pooled_error(groups: Sequence[Group], varied: list[Group], errors: list[float]) -> float:
    """Return the standard error if all groups share a variance. `errors` are those of `varied`."""
    freedoms = [_freedom(group) for group in groups]
    squares = math.fsum(
        error**2 * freedom * (freedom + 1)
        for error, freedom in zip(errors, map(_freedom, varied), strict=True)
    )
    return math.sqrt(squares / math.fsum(freedoms) * math.fsum(1 / (f + 1) for f in freedoms))


def _freedom(group: Group) -> float:
    """Return Kish's effective sample size less one, and at least 1."""
    weights = group.relative_weights
    return max(1.0, _total(weights) ** 2 / _total(weights * weights) - 1)


def _total(terms: Floats) -> float:
    return math.fsum(terms.tolist())  # NumPy's order of addition depends on the processor
