"""Gaffke's bound on the mean of independent values that have a known lower limit.

For the values x1..xn and the claim "the mean is above m", the tail is

    P(low·D0 + x1·D1 + ... + xn·Dn ≤ m),   with (D0..Dn) uniform on the simplex.

That is the chance that the distances from m, each times its own exponential variable, add up to at
most 0. Its validity for every distribution is a conjecture, which simulation bears out.
"""

import math

import numpy as np

from ledger.audit.statistics.exact import Integers
from ledger.audit.statistics.sample import Floats, Group, Sample, Tail

MOST_RECURSED = 1_000  # units; the recursion is quadratic
_MOST_TABULATED = 50  # the same for a table, which takes many tails and needs few of their digits
_NEGLIGIBLE = 1e-100  # of the largest distance
_LEAST_LOG = -40.0  # several groups' tails are followed down to this logarithm


def bounded_tail(sample: Sample) -> Tail | None:
    """Return the tail, or None if a group is empty or has no lower limit."""
    if sample.mean is None or math.isinf(sample.limits[0]):
        return None
    if len(sample.groups) == 1:
        return _group_tail(sample.groups[0], sample.scale, MOST_RECURSED)
    tails = [_group_tail(group, sample.scale, _MOST_TABULATED) for group in sample.groups]
    spans = [(group.limits[0], group.extremes[1]) for group in sample.groups]
    return _combined([_tabulate(tail, *span) for tail, span in zip(tails, spans, strict=True)])


def _group_tail(group: Group, scale: float, most_recursed: int) -> Tail:
    """Return one group's tail.

    A weighted mean is above m if the mean of weight · (value - m) is above 0. No such term is less
    than the largest weight · (low - m), so the lower limit enters with the largest weight.
    """
    low, given = group.limits[0], np.asarray(group.values, float)
    # One value above the limit proves that the mean is above it, so noise must not count.
    given = np.where(given <= low + group.noise(scale), low, given)
    # As complex numbers, equal pairs of a value and a weight are quick to collapse.
    pairs, counts = np.unique(
        np.append(given + 1j * group.relative_weights, low + 1j), return_counts=True
    )
    halves, weights = pairs.real / 2, pairs.imag.copy()  # halves cannot overflow
    return lambda threshold: _at_most_zero(
        weights * (halves - threshold / 2), counts, most_recursed
    )


def _at_most_zero(distances: Floats, counts: Integers, most_recursed: int) -> float:
    """Return P(Σ distance · exponential ≤ 0), where each distance occurs `counts` times."""
    from scipy.special import betainc  # slow to import

    distances = distances / (np.abs(distances).max() or 1.0)
    above, below = distances > _NEGLIGIBLE, distances < 0
    if not above.any() or not below.any():
        return float(not above.any())
    a, b = distances[above], np.maximum(-distances[below], _NEGLIGIBLE)
    if len(a) == len(b) == 1:
        return float(betainc(counts[above][0], counts[below][0], b[0] / (a[0] + b[0])))
    if counts.sum() <= most_recursed + 1:
        return recursion(a.repeat(counts[above]), b.repeat(counts[below]))
    return saddlepoint(np.append(a, -b), np.append(counts[above], counts[below]))


def recursion(a: Floats, b: Floats) -> float:
    """Return the exact tail, for the distances `a` above the threshold and `b` below it.

    R(i, k) = (b[k]·R(i+1, k) + a[i]·R(i, k+1)) / (a[i] + b[k]), which is 1 once the a's are used
    up and 0 once the b's are. Each pass finds one anti-diagonal, and keeps it by i.
    """
    chances, backwards = np.append(np.zeros(len(a)), 1.0), b[::-1].copy()
    for diagonal in reversed(range(len(a) + len(b) - 1)):
        shift = len(b) - 1 - diagonal
        start, stop = max(0, -shift), min(len(a), diagonal + 1)
        up, down = a[start:stop], backwards[start + shift : stop + shift]
        mixed = down * chances[start + 1 : stop + 1] + up * chances[start:stop]
        chances[start:stop] = mixed / (up + down)
    return float(chances[0])


def saddlepoint(distances: Floats, counts: Integers) -> float:
    """Return Barndorff-Nielsen's approximation to the tail. The distances have both signs."""
    from scipy.optimize import brentq  # slow to import

    times = counts.astype(float)

    def slope(tilt: float) -> float:
        return float((times * distances / (1 - tilt * distances)).sum())

    # Tilt towards the nearer pole. This close to it, its own term outweighs all the others.
    pole = float(distances.min() if slope(0.0) > 0 else distances.max())
    reach = (1 - 0.5 / times.sum()) / pole
    tilt = reach * brentq(lambda share: slope(share * reach), 0, 1, xtol=1e-16, disp=False)
    tilted = distances / (1 - tilt * distances)
    variance = float((times * tilted * tilted).sum())
    wald = tilt * math.sqrt(variance)
    if abs(wald) < 1e-3:  # the formula is 0 / 0 at the centre, and this is its limit
        normal = wald + float((times * tilted**3).sum()) / variance**1.5 / 3
    else:
        root = math.copysign(math.sqrt(2 * (times * np.log1p(-tilt * distances)).sum()), tilt)
        normal = root + math.log(wald / root) / root
    return math.erfc(-normal / math.sqrt(2)) / 2


def _tabulate(tail: Tail, low: float, high: float) -> tuple[Floats, Floats]:
    """Return thresholds and log tails, such that the lines between them lie above the true curve.

    The curve is concave. So if the middle of a chord lies a gap below it, then the two half chords
    lie at most twice that gap below it. Chords are halved until that is within the tolerance, which
    is then added.
    """

    def log_tail(threshold: float) -> float:
        return math.log(found) if (found := tail(threshold)) > 1e-300 else -math.inf

    logs, chords = {end: log_tail(end) for end in (low, high)}, [(low, high)]
    while chords:
        left, right = chords.pop()
        middle = left / 2 + right / 2
        if logs[right] > _LEAST_LOG and left < middle < right:
            logs[middle] = log_tail(middle)
            gap = abs(logs[middle] - (logs[left] + logs[right]) / 2)
            if math.isinf(logs[left]) or 2 * gap > _tolerance(logs[right]):
                chords += [(left, middle), (middle, right)]
    thresholds, found = np.array(sorted(logs.items())).T
    first = max(0, int((found > _LEAST_LOG).argmax()) - 1)
    found = np.maximum(found[first:], 20 * _LEAST_LOG)
    return thresholds[first:], found + [_tolerance(log) for log in found]


def _tolerance(log: float) -> float:
    """Return how far a tabulated log tail may be off. Tiny tails need few digits."""
    return 0.02 + log * log / 2_000


def _combined(tables: list[tuple[Floats, Floats]]) -> Tail:
    """Return the largest of Fisher's combined p-values over every split of the threshold.

    If the claim is false, then some split puts every group's threshold at or above its true mean,
    so this is valid if each group's tail is. The largest sum of logarithms comes from spending the
    threshold on the steepest chords first.
    """
    from scipy.special import gammaincc  # slow to import

    runs, rises = (np.concatenate([np.diff(table[axis]) for table in tables]) for axis in (0, 1))
    unit = float(runs.max(initial=0.0)) or 1.0
    steepest = np.argsort(-rises / np.maximum(runs / unit, _NEGLIGIBLE), kind="stable")
    start = sum(float(thresholds[0]) for thresholds, _ in tables)
    spent = np.append(0.0, runs[steepest] / unit).cumsum()
    logs = np.append(sum(found[0] for _, found in tables), rises[steepest]).cumsum()

    def tail(threshold: float) -> float:
        log = float(np.interp((threshold - start) / unit, spent, logs))
        return float(gammaincc(len(tables), -min(0.0, max(log, _LEAST_LOG))))

    return tail
