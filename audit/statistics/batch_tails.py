"""The three tests of `inference`, for a whole batch of studies at once.

Each function gives the one-sided tail of "the mean is above the threshold", for every study.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from ledger.audit.statistics.batches import Batch, Mask, stream
from ledger.audit.statistics.sample import Floats
from ledger.audit.statistics.student import LEAST_SKEW

_NOISE = 2.0**-43  # of a value's size
_MOST_ENUMERATED = 13
_MOST_RECURSED = 201  # units, with the limit; the saddlepoint can be off by 3% of a tail
_NEWTON_STEPS = 40
_TABLE_SLACK = 0.015  # what the tables of `gaffke` add to a group's log tail, on average


def t_tails(groups: Sequence[Batch], threshold: float) -> Floats:
    """Return the tails of `student.t_tail`, and 1 where it has none."""
    from scipy.special import stdtr  # slow to import

    if any(group.units < 2 for group in groups):
        return np.ones(len(groups[0].values))
    unit = np.max([np.abs(group.extremes).max(axis=0) for group in groups], axis=0)
    variances, cubes, freedoms = np.stack([_t_moments(group, unit) for group in groups], axis=1)
    variance = variances.sum(axis=0)
    freedom = 1 / ((variances / variance) ** 2 / freedoms).sum(axis=0)
    skew = cubes.sum(axis=0) / variance**1.5
    skew *= np.abs(skew) * math.sqrt(sum(group.units for group in groups)) >= LEAST_SKEW
    pooled = (variances * freedoms * (freedoms + 1)).sum(axis=0) / freedoms.sum(axis=0)
    pooled *= (1 / (freedoms + 1)).sum(axis=0)
    error = unit * np.sqrt(np.where(variances.all(axis=0), variance, np.maximum(variance, pooled)))
    t = np.clip((sum(group.mean for group in groups) - threshold) / error, -1e50, 1e50)
    transformed = t + skew * t**2 / 3 + skew**2 * t**3 / 27 + skew / 6
    return np.where(variance > 0, stdtr(freedom, -np.minimum(t, transformed)), 1.0)


def _t_moments(group: Batch, unit: Floats) -> Floats:
    """Return the sums of the influences' squares and cubes, and the degrees of freedom."""
    (least, most), weights = group.extremes, group.weights
    varied = most - least > _NOISE * np.maximum(-least, most)
    total = group.total(weights)
    leverage = weights / np.maximum(total[:, None] - weights, np.finfo(float).eps)
    scale = varied * math.sqrt(1 - 1 / group.units) / unit
    each = (group.values - group.mean[:, None]) * leverage * scale[:, None]
    freedom = np.maximum(1.0, total**2 / group.total(weights * weights) - 1)
    return np.stack([group.total(each * each), group.total(each * each * each), freedom])


def flip_tails(group: Batch, threshold: float, near: float, seed: str) -> Floats:
    """Return the sign-flip tails. They are accurate where they are close to `near`."""
    from scipy.special import bdtrc  # slow to import

    shifted = np.where(group.counts > 0, group.values - threshold, 0.0)
    terms = group.weights * np.where(np.abs(shifted) > _NOISE * abs(threshold), shifted, 0.0)
    terms /= np.maximum(np.abs(terms).max(axis=1, keepdims=True), 1e-300)
    total, signed = group.total(terms), group.total(np.sign(terms))
    discordant, squares = group.total(np.abs(np.sign(terms))), group.total(terms * terms)
    # With terms of one size, or of one sign, it is the sign test.
    tails = bdtrc((discordant + signed) // 2 - 1, discordant.astype(int), 0.5)
    rest = (discordant - squares > 1e-9) & (signed < discordant)
    hoeffding = np.where(total > 1e-9, np.exp(-(total**2) / squares / 2), 1.0)
    tails = np.where(rest | (total <= 1e-9), hoeffding, tails)
    if (rest := rest & (total > 1e-9) & (hoeffding >= near)).any():
        found = (
            _tilted_flips(
                group.rows(rest), terms[rest], group.weights * (group.values[0] - threshold)
            )
            if group.tallied
            else _counted_flips(terms[rest], near, seed)
        )
        tails[rest] = np.maximum(found, 0.5 ** discordant[rest])
    return np.asarray(tails)


def _counted_flips(terms: Floats, near: float, seed: str) -> Floats:
    """Return the share of flips that reach each sum. Sampling stops once it is clear of `near`."""
    flips, turns = _flips(terms.shape[1], near, seed)
    # Turned at random, the terms have the same flipped sums, but studies share no luck of the draw.
    turned = (terms * turns[np.arange(len(terms)) % len(turns)]).astype(np.float32)
    reach = (terms.sum(axis=1) - 1e-6 * np.abs(terms).sum(axis=1)).astype(np.float32)
    extreme, tails, live = np.zeros(len(terms)), np.zeros(len(terms)), np.arange(len(terms))
    sampled, step = len(flips) < 2 ** (terms.shape[1] - 1), max(256, len(flips) // 32)
    for start in range(0, len(flips), step):
        sums = turned[live] @ flips[start : start + step].T
        extreme[live] += (np.abs(sums, out=sums) >= reach[live, None]).sum(axis=1, dtype=np.int16)
        done = min(start + step, len(flips))
        tails[live] = extreme[live] / (2 * done)
        if sampled:  # a count's square root has a standard deviation of a half
            live = live[np.abs(np.sqrt(extreme[live] + 0.375) - math.sqrt(2 * near * done)) < 1.5]
    return tails


@lru_cache(maxsize=4)
def _flips(units: int, near: float, seed: str) -> tuple[NDArray[np.float32], Floats]:
    """Return enough flips to tell a tail from `near`, or all of them, and signs for the studies."""
    random, enough = stream(seed), math.ceil(min(max(2_000, 10 / near), 50_000))
    every = 2 ** (units - 1)  # both tails are counted, so the last sign can stay as it is
    if units > _MOST_ENUMERATED and every > enough:
        bits = random.randint(2, size=(enough, units), dtype=np.int8)
    else:
        bits = (np.arange(every)[:, None] >> np.arange(units) & 1).astype(np.int8)
    return (1 - 2 * bits).astype(np.float32), random.choice([-1.0, 1.0], (256, units))


def _tilted_flips(group: Batch, terms: Floats, possible: Floats) -> Floats:
    """Return the saddlepoint's tails. On a lattice, continuity costs one step of `possible`."""
    steps = np.abs(possible[possible != 0])
    step = (
        steps.min()
        if np.allclose(np.rint(steps / steps.min()) * steps.min(), steps, 1e-9, 0)
        else 0
    )
    total = group.total(terms) - step / np.where(group.counts > 0, np.abs(possible), 0).max(axis=1)
    total = np.maximum(total, 0)
    tilt = total / group.total(terms * terms)
    for _ in range(_NEWTON_STEPS):
        means = terms * np.tanh(tilt[:, None] * terms)
        variance = np.maximum(group.total(terms * terms - means * means), 1e-12)
        tilt += (change := (total - group.total(means)) / variance)
        if (np.abs(change) <= 1e-3 * tilt).all():
            break
    tilted = np.abs(tilt[:, None] * terms)
    rate = tilt * total - group.total(tilted + np.log1p(np.exp(-2 * tilted)) - math.log(2))
    return _saddlepoint(np.sqrt(2 * np.maximum(rate, 0)), tilt * np.sqrt(variance))


def _saddlepoint(root: Floats, wald: Floats) -> Floats:
    """Return Barndorff-Nielsen's approximation to an upper tail."""
    from scipy.special import ndtr  # slow to import

    return np.asarray(ndtr(-root - np.where(np.abs(wald) < 1e-3, 0, np.log(wald / root) / root)))


def bounded_tails(
    groups: Sequence[Batch], lows: Sequence[float], threshold: float, near: float
) -> Floats:
    """Return the tails of `gaffke.bounded_tail`. They are accurate where close to `near`."""
    padded = list(map(_with_limit, groups, lows))
    if len(padded) > 1:
        return _combined(padded, threshold, near)
    (group,) = padded
    tails = _gaffke(group, np.full(len(group.values), threshold))
    if group.units <= _MOST_RECURSED and (close := np.abs(tails / near - 1) < 0.04).any():
        distances = group.weights * (group.values[close] - threshold)
        listed = distances.repeat(group.counts[close].astype(int).ravel()).reshape(-1, group.units)
        distinct, places = np.unique(np.sort(listed), axis=0, return_inverse=True)
        tails[close] = _recursed(distinct)[places.ravel()]
    return tails


def _recursed(distances: Floats) -> Floats:
    """Return `gaffke.recursion` for each row, which is in order. Zeros pad it, to no effect."""
    above, below = (distances > 0).sum(axis=1).max(), (distances < 0).sum(axis=1).max()
    a = np.maximum(distances[:, -above:], 0).T.copy()
    backwards = np.maximum(-distances[:, :below], 1e-200).T[::-1].copy()
    chances = np.vstack([np.zeros_like(a), np.ones(len(distances))])
    for diagonal in reversed(range(above + below - 1)):
        shift = below - 1 - diagonal
        start, stop = max(0, -shift), min(above, diagonal + 1)
        up, down = a[start:stop], backwards[start + shift : stop + shift]
        mixed = down * chances[start + 1 : stop + 1] + up * chances[start:stop]
        chances[start:stop] = mixed / (up + down)
    return np.asarray(chances[0])


def _with_limit(group: Batch, low: float) -> Batch:
    """Return the group with one more unit, at its lower limit and with the largest weight."""
    limit = np.minimum(low, group.extremes[0])[:, None]
    values, counts = (
        np.hstack([group.values, limit]),
        np.hstack([group.counts, np.ones_like(limit)]),
    )
    return Batch(values, counts, np.append(group.weights, group.weights.max()), group.tallied)


def _gaffke(group: Batch, thresholds: Floats) -> Floats:
    """Return the chance that the distances, each times an exponential, add up to at most 0."""
    from scipy.special import betainc  # slow to import

    distances = np.where(group.counts > 0, group.weights * (group.values - thresholds[:, None]), 0)
    distances /= np.maximum(np.abs(distances).max(axis=1, keepdims=True), 1e-300)
    a, b = distances.max(axis=1), -distances.min(axis=1)
    above, below = group.total(distances > 0), group.total(distances < 0)
    tails = np.where(a <= _NOISE, 1.0, np.where(b <= 0, 0.0, betainc(above, below, b / (a + b))))
    several = a * above + b * below - group.total(np.abs(distances)) > 1e-9
    if (rest := several & (a > _NOISE) & (b > 0)).any():
        tails[rest] = _tilted_exponentials(group.rows(rest), distances[rest])
    return tails


def _tilted_exponentials(group: Batch, distances: Floats) -> Floats:
    """Return `gaffke.saddlepoint` for each row, by Newton's method kept between the poles."""
    under, over = 1 / distances.min(axis=1), 1 / distances.max(axis=1)
    tilt, variance = np.zeros(len(distances)), np.zeros(len(distances))
    live: Mask = np.ones(len(distances), bool)
    for _ in range(_NEWTON_STEPS):
        own, counts, now = distances[live], group.counts[live], tilt[live]
        tilted = own / (1 - now[:, None] * own)
        slope = np.einsum("ij,ij->i", counts, tilted)
        variance[live] = curve = np.einsum("ij,ij,ij->i", counts, tilted, tilted)
        under[live] = low = np.where(slope < 0, now, under[live])
        over[live] = high = np.where(slope > 0, now, over[live])
        step, moving = now - slope / curve, slope * slope > 1e-8 * curve
        step = np.where((low < step) & (step < high), step, low / 2 + high / 2)
        tilt[live] = np.where(moving, step, now)
        live[live.copy()] = moving
        if not live.any():
            break
    rate = np.maximum(group.total(np.log1p(-tilt[:, None] * distances)), 0)
    return _saddlepoint(-np.sign(tilt) * np.sqrt(2 * rate), -tilt * np.sqrt(variance))


def _combined(groups: Sequence[Batch], threshold: float, near: float) -> Floats:
    """Return the largest of Fisher's combined tails over the splits of the threshold.

    The sum of the log tails is concave, so moving shares between two groups at a time finds it.
    """
    from scipy.special import gammaincc  # slow to import

    def log_tails(index: int, rows: Mask, thresholds: Floats) -> Floats:
        logs = np.log(np.maximum(_gaffke(groups[index].rows(rows), thresholds), 1e-300))
        return np.asarray(logs + _TABLE_SLACK + logs * logs / 2_000)

    def tails(logs: Floats) -> Floats:
        return np.asarray(gammaincc(len(groups), np.maximum(0, -logs.sum(axis=0))))

    means = np.array([group.mean for group in groups])
    variances = np.array([g.total((g.values - g.mean[:, None]) ** 2) / g.units**2 for g in groups])
    room, every = means - [group.values[:, -1] for group in groups], np.ones(means.shape[1], bool)
    # Sharing the gap by variance is nearly best. Sharing it by room never passes a lower limit.
    by_variance, by_room = (
        (means.sum(axis=0) - threshold) * shares / np.maximum(shares.sum(axis=0), 1e-300)
        for shares in (variances, room)
    )
    split = means - np.where((by_variance <= 0.9 * room).all(axis=0), by_variance, by_room)
    logs = np.array([log_tails(index, every, own) for index, own in enumerate(split)])
    error = np.sqrt(variances.mean(axis=0))
    for share, reach in (1, 1e4), (0.5, 1e2), (0.25, 10), (0.125, 2), (0.06, 1.3):
        for giver, taker in permutations(range(len(groups)), 2):
            if (rows := (near / reach < tails(logs)) & (tails(logs) < near)).any():
                pair = np.array([[giver], [taker]]), np.flatnonzero(rows)
                moved = split[pair] + np.outer([-share, share], error[rows])
                found = np.array(
                    [log_tails(giver, rows, moved[0]), log_tails(taker, rows, moved[1])]
                )
                better = found.sum(axis=0) > logs[pair].sum(axis=0)
                split[pair] = np.where(better, moved, split[pair])
                logs[pair] = np.where(better, found, logs[pair])
    return tails(logs)
