"""Run a case's studies, to the end or with early looks, and count those that end as supported."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from benchmarks.simulations.designs import Case
from benchmarks.simulations.shares import Share, seeded
from benchmarks.simulations.verdicts import Decider
from ledger.audit.statistics.sample import Group

ALPHA = 0.05
LEVEL = ALPHA / 2  # every claim has a direction, and p is twice its tail

# A look is a share of the clusters and a share of alpha.
Looks = Sequence[tuple[float, float]]
AT_THE_END = ((1.0, 1.0),)
EARLY = ((0.25, 0.05), (0.5, 0.1), (0.75, 0.15), (1.0, 0.7))


@dataclass(frozen=True)
class Support:
    share: Share
    saved: float  # the mean share of the clusters that never ran


def simulate(
    case: Case,
    decider: Decider,
    clusters: int,
    truth: float,
    studies: int,
    looks: Looks = AT_THE_END,
) -> Support:
    """Return how often the claim is supported. Every decider sees the same studies."""
    random, supported, saved = seeded(case.name, clusters, truth), 0, 0.0
    supports = cache(decider.supports)
    for _ in range(studies):
        sample = case.draw(random, clusters, truth)
        for part, spent in looks:
            seen = replace(sample, groups=tuple(_first(part, group) for group in sample.groups))
            if supports(seen, case.claim, spent * ALPHA):
                supported += 1
                saved += 1 - math.ceil(part * clusters) / clusters
                break
    return Support(Share(supported, studies), saved / studies)


def _first(part: float, group: Group) -> Group:
    """Return the first part of a group, sorted so that equal studies are decided only once."""
    count = math.ceil(part * len(group.values))
    values = np.asarray(group.values[:count], float)
    if group.weights is None:
        return Group(tuple(np.sort(values).tolist()), group.range)
    weights = np.asarray(group.weights[:count])
    order = np.lexsort((weights, values))
    return Group(tuple(values[order].tolist()), group.range, tuple(weights[order].tolist()))
