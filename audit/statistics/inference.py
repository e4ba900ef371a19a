"""Method 2's p-values and intervals: one claim about one sample, by one of three tests."""

import math
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ledger.audit.statistics import signflip
from ledger.audit.statistics.bootstrap import percentiles
from ledger.audit.statistics.decision import points
from ledger.audit.statistics.exact import RESULT_BITS, denoise, finite, quantise, tidy
from ledger.audit.statistics.gaffke import bounded_tail
from ledger.audit.statistics.intervals import FEWEST_TO_BOOTSTRAP, RESAMPLES, Estimate, estimate
from ledger.audit.statistics.sample import Group, Sample, Tail
from ledger.audit.statistics.signflip import Significance, sign_flip
from ledger.audit.statistics.student import spread, t_tail

Test = Literal["sign-flip", "bounded", "t"]
TOO_FEW = "too few clusters"
_VAST = 1e150  # stands for the open end of a range
_INSIDE = 1e-12  # of a range: so far from its end, a value is no longer taken for that end


@dataclass(frozen=True)
class Claim:
    """The estimand lies strictly between the ends or, if they are equal, differs from them."""

    low: float = -math.inf
    high: float = math.inf

    def holds(self, value: float) -> bool:
        return value != self.low if self.low == self.high else self.low < value < self.high


def p_value(test: Test, sample: Sample, claim: Claim, seed: str) -> Significance:
    """Return the p-value, which is 1 if the units are too few to have one.

    As in method 1, sign flips against 0 are two-sided: the caller must see that the claim holds.
    """
    ends = [(sign, end) for sign, end in ((1, claim.low), (-1, claim.high)) if math.isfinite(end)]
    discordant = sample.discordant
    if discordant is None:
        discordant = sum(int(np.count_nonzero(group.values)) for group in sample.groups)
    if sample.mean is None or not ends:
        return Significance(1.0, TOO_FEW, discordant)
    if test == "sign-flip":
        if claim.low == claim.high or (len(ends) == 1 and ends[0][1] == 0):
            ends = [(0, ends[0][1])]
        return max((_flipped(sample, *end, seed) for end in ends), key=lambda found: found.p)
    sides = [(_p_above(test, sample if s > 0 else sample.negated()), s * end) for s, end in ends]
    if not any(p_above for p_above, _ in sides):
        return Significance(1.0, TOO_FEW, discordant)
    each = [p_above(end) if p_above else 1.0 for p_above, end in sides]
    p = min(each) if claim.low == claim.high else max(each)
    return Significance(p, _method(test, sample), discordant)


def interval(
    test: Test, sample: Sample, seed: str, method: str = "auto", level: float = 0.05
) -> Estimate:
    """Return the estimate and its interval, within the range where one is known.

    For `bounded` and `t`, a number of up to 12 digits is outside the interval exactly when its p
    is below `level`, except that the estimate is always inside. `method` applies to `sign-flip`
    alone.
    """
    if (mean := sample.mean) is None:
        return Estimate(None, method=TOO_FEW)
    value = tidy(denoise(mean, sample.magnitude, RESULT_BITS))
    if test == "sign-flip":
        return _plain_interval(sample, value, seed, method, level)
    low = _lowest(test, sample, value, level)
    mirrored = _lowest(test, sample.negated(), -value, level)
    if low is None and mirrored is None:
        return Estimate(value, method=TOO_FEW)
    return Estimate(value, low, None if mirrored is None else 0.0 - mirrored, _method(test, sample))


def smallest_p(
    test: Test,
    claim: Claim,
    sizes: Sequence[int],
    ranges: Sequence[tuple[float, float] | None],
    floor: bool,
) -> float:
    """Return the smallest p that any data could give with so many units in each group.

    `floor` says that the sample will give its number of discordant units.
    """
    if min(sizes, default=0) < (2 if test == "t" else 1):
        return 1.0
    limits = [known or (-math.inf, math.inf) for known in ranges]
    least, most = (sum(ends) for ends in zip(*limits, strict=True))
    if claim.low != claim.high and (claim.low >= most or claim.high <= least):
        return 1.0
    if test != "bounded":
        return signflip.smallest_p(sum(sizes)) if floor or test == "sign-flip" else 0.0

    def p_at(share: float) -> float:
        """Return p when every value lies this far up its range. Any spread would raise it."""
        groups = [
            Group([(1 - share) * max(low, -_VAST) + share * min(high, _VAST)] * size, (low, high))
            for size, (low, high) in zip(sizes, limits, strict=True)
        ]
        return p_value(test, Sample(groups), claim, "").p

    under, over = claim.low - least, most - claim.high
    if claim.low < claim.high and 0 <= under < math.inf and 0 <= over < math.inf:
        share = under / (under + over) if under + over else 0.5  # where the two tails are equal
        return p_at(min(1 - _INSIDE, max(_INSIDE, share)))
    return min(p_at(0.0), p_at(1.0))


def _method(test: Test, sample: Sample) -> str:
    several = len(sample.groups) > 1
    if test == "bounded":
        return "Gaffke's bounds, combined" if several else "Gaffke's bound"
    return "approximate Welch's t" if several else "approximate t"


def _p_above(test: Test, sample: Sample) -> Tail | None:
    """Return the p-value of "above", by threshold. The test and the interval both read this."""
    tail = bounded_tail(sample) if test == "bounded" else t_tail(sample)
    if tail is None:
        return None
    least, most = sample.limits
    scale = max(abs(group.limits[0]) for group in sample.groups)  # of the terms of `least`
    guard, floor = None, 0.0
    if test == "t" and sample.discordant is not None:
        floor = signflip.smallest_p(sample.discordant)
    if test == "t" and sample.guard and not (guard := _p_above("bounded", sample.guard)):
        return None

    def p_above(threshold: float) -> float:
        if denoise(least - threshold, scale, RESULT_BITS) > 0:
            p = 0.0  # the range alone shows it
        else:
            p = 1.0 if threshold >= most else 2 * tail(max(threshold, least))
        if guard:
            p = max(p, guard(threshold))
        if threshold >= 0:  # what cannot be shown to be above 0 is above nothing larger
            p = max(p, floor)
        return tidy(min(1.0, max(p, sys.float_info.min)))

    return p_above


def _lowest(test: Test, sample: Sample, value: float, level: float) -> float | None:
    """Return the least number of 12 digits that the estimand is not shown to be above."""
    if (p_above := _p_above(test, sample)) is None:
        return None
    least, step = sample.limits[0], sample.magnitude or 1.0
    kept, rejected = value, tidy(max(least, value - step))
    while p_above(rejected) >= level:
        if value - step <= least:
            return rejected if math.isfinite(least) else None
        step *= 4
        kept, rejected = rejected, tidy(max(least, value - step))
    return _boundary(p_above, level, rejected, kept)


def _boundary(p_above: Tail, level: float, rejected: float, kept: float) -> float:
    """Return `kept`, once it has met `rejected` with no number of 12 digits between them."""
    from scipy.optimize import brentq  # slow to import

    start, width = rejected, finite(kept - rejected)

    def narrow(threshold: float) -> float:
        nonlocal rejected, kept
        p = p_above(threshold := tidy(threshold))
        if rejected < threshold < kept:
            rejected, kept = (threshold, kept) if p < level else (rejected, threshold)
        return math.sqrt(-math.log(level) + 1e-13) - math.sqrt(-math.log(p))  # nearly a line

    # Brent's method only saves time. Halving decides, and copes with the steps that guards make.
    with suppress(ValueError):
        brentq(lambda share: narrow(start + share * width), 0, 1, xtol=1e-13, disp=False)
    if rejected < 0 < kept:
        narrow(0.0)
    if kept == 0:
        narrow(-math.ulp(0.0))  # the floor steps here, and halving would take a thousand turns
    while rejected < (middle := tidy(rejected / 2 + kept / 2)) < kept:
        narrow(middle)
    return kept


def _flipped(sample: Sample, sign: int, end: float, seed: str) -> Significance:
    """Return the sign-flip test about `end`. Only the side `sign` counts, or both if it is 0."""
    (group,) = sample.groups
    weights, scale = group.relative_weights.tolist(), max(sample.scale, abs(end))
    shifted = [w * finite(value - end) for value, w in zip(group.values, weights, strict=True)]
    found = sign_flip(shifted, seed, scale)
    return found if not sign or points(quantise(shifted, scale)[0], sign) else replace(found, p=1.0)


def _plain_interval(sample: Sample, value: float, seed: str, method: str, level: float) -> Estimate:
    """Return method 1's interval, with weights and at any level, cut to the range."""
    from scipy.special import stdtrit  # slow to import

    (group,) = sample.groups
    count, rank = len(group.values), int(RESAMPLES * level / 2 + 1e-9)
    if count < 2:
        return Estimate(value, method=TOO_FEW)
    if method == "auto" and count < FEWEST_TO_BOOTSTRAP:
        method = "t"
    if group.weights is None and level == 0.05:
        plain = estimate(group.values, seed, method)
        assert plain.low is not None
        assert plain.high is not None
        ends, name = (plain.low, plain.high), plain.method
    elif method == "t" or not rank:
        found = spread(sample)
        half = -float(stdtrit(found.freedom, level / 2)) * found.error if found else 0.0
        ends, name = (group.mean - half, group.mean + half), "t"
    else:
        ends, name = percentiles(group, seed, rank), "bootstrap"
    (least, most), largest = group.limits, sample.magnitude
    low, high = (tidy(denoise(min(most, max(least, end)), largest, RESULT_BITS)) for end in ends)
    return Estimate(value, low, high, name)
