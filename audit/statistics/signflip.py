"""The two-sided sign-flip test: how often random signs give a sum as far from zero as ours."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from math import ceil, lcm

import numpy as np

from ledger.audit.statistics.exact import AT_ONCE, Bytes, Integers, quantise, random_rows

ENUMERATED = 20
FLIPS = 200_000
_DENOMINATORS = [10**power for power in range(1, 7)]
_MOST_LATTICE_STEPS = 4_000_000_000
_WIDEST_LATTICE = 2_000_000
_SIGNS = 1 - 2 * (np.arange(256)[:, None] >> np.arange(8) & 1)  # by byte and bit


@dataclass(frozen=True)
class Significance:
    p: float
    method: str
    discordant: int  # differences that are not zero


def sign_flip(differences: Sequence[float], seed: str, scale: float = 0.0) -> Significance:
    """Return the p-value. `scale` is the largest magnitude that went into the differences."""
    units, _ = quantise(differences, scale)
    units = units[units != 0]
    count = len(units)
    if count == 0:
        return Significance(1.0, "no discordant cluster", 0)
    if count <= ENUMERATED:
        return Significance(_enumerate(units), "exact sign-flip", count)
    if (steps := _on_lattice(units)) is not None:
        # The same allowance for ties, in steps. It is 0 unless a step is close to the noise.
        slack = count * int(np.abs(steps).max()) // int(np.abs(units).max())
        return Significance(_convolve(steps, slack), "exact sign-flip on a lattice", count)
    (extreme,) = count_extreme(units[:, None], random_rows(seed, FLIPS, ceil(count / 8)))
    return Significance((int(extreme) + 1) / (FLIPS + 1), f"{FLIPS:,} seeded sign flips", count)


def count_extreme(units: Integers, flips: Iterable[Bytes]) -> Integers:
    """Count, for each column of `units`, the flips whose sum is as far from zero as its own.

    A flip is a row of bytes with a bit for each cluster. Each byte's signed sum is looked up.
    """
    clusters, columns = units.shape
    tables = _SIGNS @ np.pad(units, [(0, -clusters % 8), (0, 0)]).reshape(-1, 8, columns)
    threshold, extreme = _threshold(units), np.zeros(columns, np.int64)
    for block in flips:
        sums = np.zeros((len(block), columns), np.int64)
        step = max(1, AT_ONCE // sums.size)
        for start in range(0, len(tables), step):
            some = tables[start : start + step]
            places = block.T[start : start + step].astype(np.intp, order="C")
            places += 256 * np.arange(len(some))[:, None]
            sums += some.reshape(-1, columns).take(places, axis=0).sum(axis=0)
        extreme += np.count_nonzero(np.abs(sums) >= threshold, axis=0)
    return extreme


def smallest_p(clusters: int) -> float:
    """Return the p-value when every one of `clusters` differences points the same way."""
    return min(1.0, 2.0 ** (1 - clusters))


def _threshold(units: Integers) -> Integers:
    """Return the smallest sum that ties with the observed: each term may be off by one unit."""
    return np.asarray(np.abs(units.sum(axis=0)) - np.count_nonzero(units, axis=0))


def _signed_sums(units: Integers) -> Integers:
    sums = np.zeros(1, np.int64)
    for unit in units:
        sums = np.concatenate([sums + unit, sums - unit])
    return sums


def _enumerate(units: Integers) -> float:
    """Return the exact p-value over every assignment of signs, by meeting in the middle."""
    if (threshold := int(_threshold(units))) <= 0:
        return 1.0
    half = len(units) // 2
    left, right = _signed_sums(units[:half]), np.sort(_signed_sums(units[half:]))
    above = int((len(right) - np.searchsorted(right, threshold - left)).sum())
    return 2 * above / (len(left) * len(right))


def _on_lattice(units: Integers) -> Integers | None:
    """Return the differences as small whole multiples of one step, or None if they are not."""
    sizes = np.unique(np.abs(units))
    largest, denominator = int(sizes[-1]), 1
    for size in map(int, sizes):
        # Coarsest first: a finer fraction that is closer would be fitting the noise.
        ratios = map(Fraction(size, largest).limit_denominator, _DENOMINATORS)
        ratio = next((ratio for ratio in ratios if abs(ratio * largest - size) <= 2), None)
        if ratio is None:
            return None
        denominator = lcm(denominator, ratio.denominator)
        if denominator > _WIDEST_LATTICE // 2:
            return None
    steps = np.rint(units / largest * denominator).astype(np.int64)
    width = int(np.abs(steps).sum())
    fits = width <= _WIDEST_LATTICE and width * len(steps) <= _MOST_LATTICE_STEPS
    return steps if fits else None


def _convolve(steps: Integers, slack: int) -> float:
    """Return the exact p-value, by dynamic programming over the total of the positive terms."""
    sizes, threshold = np.sort(np.abs(steps)), abs(int(steps.sum())) - slack
    if threshold <= 0:
        return 1.0
    tail = (int(sizes.sum()) - threshold) // 2
    chances = np.zeros(tail + 1)
    chances[0] = 1.0
    for size in sizes:
        chances[size:] += chances[: max(0, tail + 1 - size)]
        chances *= 0.5
    # cumsum adds in order, where sum's order depends on the processor.
    return min(1.0, max(2 * float(np.cumsum(chances)[-1]), np.finfo(float).tiny.item()))
