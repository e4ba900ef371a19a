"""Method 1's percentile bootstrap, for a weighted mean and at any level."""

import numpy as np

from ledger.audit.statistics.exact import quantise, random_rows
from ledger.audit.statistics.intervals import RESAMPLES
from ledger.audit.statistics.sample import Group


def percentiles(group: Group, seed: str, rank: int) -> tuple[float, float]:
    """Return the `rank`-th smallest and largest resampled mean. A unit keeps its weight."""
    weights, count = group.relative_weights, len(group.values)
    order = np.lexsort((weights, np.asarray(group.values)))
    terms, unit = quantise((weights * group.values)[order].tolist(), 0.0, bits=53)
    sizes, size_unit = quantise(weights[order].tolist(), 0.0, bits=53)
    sizes, means = np.maximum(sizes, 1), []
    for block in random_rows(seed, RESAMPLES, 4 * count):
        picks = np.multiply(block.view("<u4"), count, dtype=np.int64) >> 32
        means.append(terms.take(picks).sum(axis=1) / sizes.take(picks).sum(axis=1))
    ordered = np.sort(np.concatenate(means))
    return float(ordered[rank - 1]) / size_unit * unit, float(ordered[-rank]) / size_unit * unit
