"""Many simulated studies at once, in a form whose size does not grow with their units."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256

import numpy as np
from numpy.random import RandomState  # unlike Generator, it keeps its stream across releases
from numpy.typing import NDArray

from ledger.audit.statistics.sample import Floats
from ledger.audit.statistics.scenarios import Distribution, GroupLayout, mixture

Mask = NDArray[np.bool_]
STUDIES = 2_000
MOST_LISTED = 100  # units; more than these are tallied by value
_BINS = 16  # of equal width, and as many of equal chance


@dataclass(frozen=True, eq=False)
class Batch:
    """One group's values, with a row for each study and a column for each unit or each value."""

    values: Floats
    counts: Floats  # the units that have that value
    weights: Floats  # of each column
    tallied: bool = False  # every row has the same values

    @classmethod
    def listing(cls, values: Floats, weights: Floats | None = None) -> "Batch":
        """Return the batch that has a column for each unit."""
        weights = np.ones(values.shape[1]) if weights is None else weights
        return cls(values, np.broadcast_to(1.0, values.shape), weights)

    def rows(self, kept: Mask) -> "Batch":
        return replace(self, values=self.values[kept], counts=self.counts[kept])

    def negated(self) -> "Batch":
        return replace(self, values=-self.values)

    def total(self, terms: Floats | Mask) -> Floats:
        """Return each study's sum of a term for each unit."""
        return np.asarray(
            np.einsum("ij,ij->i", self.counts, np.broadcast_to(terms, self.counts.shape))
        )

    @cached_property
    def units(self) -> int:
        return int(self.counts[:1].sum())

    @cached_property
    def mean(self) -> Floats:
        return self.total(self.weights * self.values) / self.total(self.weights)

    @cached_property
    def extremes(self) -> tuple[Floats, Floats]:
        """Each study's smallest value and its largest."""
        seen = self.counts > 0
        least = np.where(seen, self.values, np.inf).min(axis=1)
        return least, np.where(seen, self.values, -np.inf).max(axis=1)


def stream(seed: str) -> RandomState:
    return RandomState(list(sha256(seed.encode()).digest()))


def draw(
    group: GroupLayout, by_size: dict[int, Distribution], looks: Sequence[int], seed: str
) -> list[Batch]:
    """Return the same studies at each look, given the number of units that each look covers."""
    sizes = stream(f"{seed} order").permutation(np.array(group.sizes))
    weights = sizes / sizes.max() if group.weighted else np.ones(len(sizes))
    if len(sizes) > MOST_LISTED:
        return _tallies(sizes, weights, by_size, looks, seed)
    values, columns = np.empty((STUDIES, len(sizes))), defaultdict(list)
    for column, size in enumerate(sizes.tolist()):
        columns[by_size[size]].append(column)
    for kind, (found, own) in enumerate(columns.items()):
        values[:, own] = found.values[_places(found.chances.tobytes(), len(own), f"{seed} {kind}")]
    return [Batch.listing(values[:, :units], weights[:units]) for units in looks]


def _tallies(
    sizes: NDArray[np.int64],
    weights: Floats,
    by_size: dict[int, Distribution],
    looks: Sequence[int],
    seed: str,
) -> list[Batch]:
    """Draw how many units have each value. Units of nearly the same weight are pooled."""
    classes = np.ceil(2 * np.log2(weights))
    values, column_weights, tallies = [], [], []
    for kind in np.unique(classes):
        own = classes == kind
        parts = Counter(by_size[size] for size in sizes[own].tolist())
        pooled = _coarsened(mixture([(count, part) for part, count in parts.items()]))
        units = tuple(int(own[:look].sum()) for look in looks)
        values.append(pooled.values)
        column_weights.append(np.full(len(pooled.values), weights[own].mean()))
        tallies.append(_counts(pooled.chances.tobytes(), units, f"{seed} {kind}"))
    counts = np.concatenate(tallies, axis=2)
    shared = np.broadcast_to(np.concatenate(values), counts.shape[1:])
    return [Batch(shared, look, np.concatenate(column_weights), tallied=True) for look in counts]


def _coarsened(found: Distribution) -> Distribution:
    """Return it with few values, the same mean and the same ties. The values must be in order."""
    values, chances = found.values, found.chances
    if len(values) <= 2 * _BINS:
        return found
    by_width = (values - values[0]) / (values[-1] - values[0]) * (_BINS - 0.01)
    by_chance = (chances.cumsum() - chances / 2) * (_BINS - 0.01)
    bins = by_width.astype(int) + by_chance.astype(int)
    if chances[values == 0].sum() > 0.005:
        bins += np.sign(values).astype(int) + 1
    bins = np.unique(bins, return_inverse=True)[1]
    totals = np.bincount(bins, chances)
    return Distribution(np.bincount(bins, chances * values) / totals, np.asarray(totals, float))


# A shift leaves the chances as they are, so a search over effects draws only once.
@lru_cache(maxsize=16)
def _places(chances: bytes, units: int, seed: str) -> NDArray[np.intp]:
    edges = np.frombuffer(chances).cumsum()[:-1]
    return np.searchsorted(edges, stream(seed).random_sample((STUDIES, units)), side="right")


@lru_cache(maxsize=16)
def _counts(chances: bytes, looks: tuple[int, ...], seed: str) -> Floats:
    random, added = stream(seed), np.diff([0, *looks])
    drawn = [_multinomial(int(units), np.frombuffer(chances), random) for units in added]
    return np.ascontiguousarray(np.cumsum(drawn, axis=0))


def _multinomial(units: int, chances: Floats, random: RandomState) -> Floats:
    """Return each study's counts. Its share of low values is stratified, which steadies a power."""
    from scipy.special import bdtr  # slow to import

    half = int(np.abs(chances.cumsum() - 0.5).argmin()) + 1
    strata = (random.permutation(STUDIES) + random.random_sample(STUDIES)) / STUDIES
    low = np.searchsorted(bdtr(np.arange(units), units, min(1, chances[:half].sum())), strata)
    counts = []
    for left, own in (low, chances[:half]), (units - low, chances[half:]):
        for share in own / own[::-1].cumsum()[::-1]:
            counts.append(random.binomial(left, min(1, share)))
            left = left - counts[-1]
    return np.transpose(counts).astype(float)
