"""Metrics of all the trials together, and the jackknife that gives them a value per cluster.

A trial is a pair: (numerator, denominator) for a ratio of sums, (predicted, actual) for F1, and
(score, label) for AUROC. All three metrics are a quotient, from which a cluster can be taken out.
"""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from typing import Literal

from ledger.audit.statistics.exact import INPUT_BITS, denoise
from ledger.audit.statistics.intervals import mean

Corpus = Literal["ratio", "f1", "auroc"]
Pair = tuple[float, float]
Clusters = Sequence[Sequence[Pair]]


def corpus_value(kind: Corpus, clusters: Clusters) -> float | None:
    """Return the metric, or None where it is undefined."""
    return _divide(*_quotient(kind, [trial for cluster in clusters for trial in cluster]))


def pseudo_values(kind: Corpus, clusters: Clusters) -> list[float] | None:
    """Return values whose mean is the metric, and whose standard error is the jackknife's.

    Return None if the metric is undefined, with every cluster or with any one left out.
    """
    trials = [trial for cluster in clusters for trial in cluster]
    numerator, denominator = _quotient(kind, trials)
    if (value := _divide(numerator, denominator)) is None:
        return None
    parts = _auroc_parts(clusters) if kind == "auroc" else [_quotient(kind, c) for c in clusters]
    changes = []
    for top, bottom in parts:
        # The metric less its value without the cluster. Subtracting those two would leave noise,
        # in which clusters that all agree would seem to vary.
        change = _divide(_sum([top, -value * bottom]), _sum([denominator, -bottom]))
        if change is None:
            return None
        changes.append(change)
    centre = mean(changes)
    values = [value + (len(changes) - 1) * (change - centre) for change in changes]
    return values if all(map(math.isfinite, values)) else None


def pass_at(k: int, values: Sequence[float]) -> float | None:
    """Return the chance that k of an item's 0/1 repeats hold a pass, or None with fewer than k."""
    if len(values) < k:
        return None
    draws = math.comb(len(values), k)
    return (draws - math.comb(sum(not value for value in values), k)) / draws


def _divide(numerator: float, denominator: float) -> float | None:
    return (
        numerator / denominator if denominator and math.isfinite(numerator / denominator) else None
    )


def _quotient(kind: Corpus, trials: Sequence[Pair]) -> Pair:
    """Return the metric's numerator and denominator."""
    if kind == "ratio":
        return _sum([top for top, _ in trials]), _sum([bottom for _, bottom in trials])
    if kind == "f1":
        return 2 * math.fsum(said * true for said, true in trials), math.fsum(map(sum, trials))
    positives, negatives = _scores(trials)
    return _wins(positives, negatives), len(positives) * len(negatives)


def _sum(terms: Sequence[float]) -> float:
    """Return the sum: 0 if the terms cancel but for rounding, and not a number if it overflows."""
    try:
        return denoise(math.fsum(terms), max(map(abs, terms), default=0.0), INPUT_BITS)
    except OverflowError:
        return math.nan


def _auroc_parts(clusters: Clusters) -> list[Pair]:
    """Return the wins, and the pairs of a positive and a negative, that each cluster is part of."""
    positives, negatives = _scores([trial for cluster in clusters for trial in cluster])
    parts: list[Pair] = []
    for high, low in map(_scores, clusters):
        against = len(positives) * len(low)
        wins = _wins(high, negatives) + against - _wins(low, positives) - _wins(high, low)
        parts.append((wins, len(high) * (len(negatives) - len(low)) + against))
    return parts


def _scores(trials: Sequence[Pair]) -> tuple[list[float], list[float]]:
    """Return the positives' scores and the negatives', each in rising order."""
    ordered = sorted(trials)
    return [s for s, label in ordered if label], [s for s, label in ordered if not label]


def _wins(scores: Sequence[float], ordered: Sequence[float]) -> float:
    """Count the pairs in which one of `scores` is above one of `ordered`. A tie counts a half."""
    return sum(bisect_left(ordered, score) + bisect_right(ordered, score) for score in scores) / 2
