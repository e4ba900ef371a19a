"""The data of a simulated study. Each function draws a sample whose estimand is exactly `truth`.

Values that go to a sign-flip test lie on a lattice, where that test is exact and quick.
"""

import math
from collections.abc import Callable
from statistics import NormalDist

import numpy as np
from numpy.random import RandomState

from ledger.audit.statistics.corpus import Corpus, pass_at, pseudo_values
from ledger.audit.statistics.sample import Floats, Group, Sample

# Both take the random numbers, the number of clusters, and the truth.
Values = Callable[[RandomState, int, float], Floats]
Draw = Callable[[RandomState, int, float], Sample]
Trials = Callable[[RandomState, int, list[float]], list[Floats]]  # an array of pairs for each arm
Range = tuple[float, float] | None

UNIT = (0.0, 1.0)
SIZES = (20, 1, 2, 5, 1)  # of unequal clusters, in turn
SEED_ITEMS = 50


def binary(random: RandomState, n: int, truth: float) -> Floats:
    return 1.0 * (random.rand(n) < truth)


def ratings(random: RandomState, n: int, truth: float) -> Floats:
    """Draw scores from 0 to 1 in quarters, which often tie."""
    return random.binomial(4, truth, n) / 4


def skewed_scores(random: RandomState, n: int, truth: float) -> Floats:
    return random.beta(2 * truth, 2 * (1 - truth), n)


def rare_losses(random: RandomState, n: int, truth: float) -> Floats:
    """Draw scores of 0.9, 0.95 or 1, of which a few fall to 0."""
    return random.randint(18, 21, n) / 20 * binary(random, n, truth / 0.95)


def unequal_clusters(random: RandomState, n: int, truth: float) -> Floats:
    """Draw the means of 0/1 trials. Each cluster has a rate of its own."""
    sizes = np.resize(SIZES, n)
    return random.binomial(sizes, skewed_scores(random, n, truth)) / sizes


def normal(random: RandomState, n: int, truth: float) -> Floats:
    return truth + random.normal(size=n).round(1)


def wide_normal(random: RandomState, n: int, truth: float) -> Floats:
    return truth + 3 * normal(random, n, 0)


def log_normal(random: RandomState, n: int, truth: float) -> Floats:
    """Draw values with a skewness of about 6, rounded at random so that the mean is kept."""
    return np.floor(10 * truth * random.lognormal(-0.5, 1, n) + random.rand(n)) / 10


def constant(random: RandomState, n: int, truth: float) -> Floats:
    return np.full(n, truth)


def log_times(random: RandomState, n: int, truth: float) -> Floats:
    """Draw the logarithms of times whose geometric mean is exp(truth)."""
    return truth + (0.3 * random.normal(size=n)).round(1)


def log_times_with_stalls(random: RandomState, n: int, truth: float) -> Floats:
    """Draw the same, but one time in 20 is twenty times as long."""
    return log_times(random, n, truth) + 3 * (binary(random, n, 0.05) - 0.05)


def pass_at_3(random: RandomState, n: int, truth: float) -> Floats:
    """Draw pass@3 from 10 repeats. With a Beta(1, b) chance of passing, its mean is 3 / (b + 3)."""
    chances = [pass_at(3, [1] * passes + [0] * (10 - passes)) for passes in range(11)]
    return np.take(chances, random.binomial(10, random.beta(1, 3 / truth - 3, n)))


def one_arm(values: Values, known: Range = None) -> Draw:
    return lambda random, n, truth: Sample([Group(values(random, n, truth), known)])


def paired(values: Values, base: float, known: Range = None, control: Values | None = None) -> Draw:
    """Return a draw of differences from a control whose mean is `base`."""

    def draw(random: RandomState, n: int, truth: float) -> Sample:
        differences = values(random, n, base + truth) - (control or values)(random, n, base)
        return Sample([Group(differences.round(14), known and (-1.0, 1.0))])

    return draw


def interaction(values: Values, base: float, step: float) -> Draw:
    """Return a draw of differences of differences, where each factor alone adds `step`."""

    def draw(random: RandomState, n: int, truth: float) -> Sample:
        means = (base + 2 * step + truth, base + step, base + step, base)
        both, first, second, neither = (values(random, n, mean) for mean in means)
        return Sample([Group((both - first - second + neither).round(12))])

    return draw


def unpaired(
    values: Values, base: float, known: Range = None, control: Values | None = None, times: int = 1
) -> Draw:
    """Return a draw of two arms, in which the control has `times` as many clusters."""

    def draw(random: RandomState, n: int, truth: float) -> Sample:
        treatment = Group(values(random, n, base + truth), known)
        other = Group((control or values)(random, times * n, base), known)
        return Sample([treatment, other.negated()])

    return draw


def seed_means(random: RandomState, n: int, truth: float) -> Floats:
    """Draw the accuracy of each of n trained models."""
    return _trained(random, n, truth).mean(axis=1)


def item_means(random: RandomState, n: int, truth: float) -> Floats:
    """Draw each item's accuracy over n trained models, as if they were repeats of one."""
    return _trained(random, n, truth).mean(axis=0)


def _trained(random: RandomState, n: int, truth: float) -> Floats:
    accuracies = truth + random.uniform(-0.15, 0.15, (n, 1))
    return 1.0 * (random.rand(n, SEED_ITEMS) < accuracies)


def by_size(draw: Draw) -> Draw:
    """Return the same draw of `unequal_clusters`, with their sizes as weights."""

    def weighted(random: RandomState, n: int, truth: float) -> Sample:
        (group,) = draw(random, n, truth).groups
        return Sample([Group(group.values, group.range, np.resize(SIZES, n))])

    return weighted


def worse_when_large(random: RandomState, n: int, truth: float) -> Sample:
    """Draw clusters of fixed sizes. The largest pass or fail whole, and the others always pass."""
    sizes = np.resize(SIZES, n)
    large = sizes == max(SIZES)
    rate = 1 - (1 - truth) * sizes.sum() / sizes[large].sum()
    return Sample([Group(np.where(large, binary(random, n, rate), 1.0), UNIT, sizes)])


def rarely_large(random: RandomState, n: int, truth: float) -> Sample:
    """Draw the sizes too: one cluster in 20 has 50 items, and all the failures are in those."""
    large = random.rand(n) < 0.05
    rate = 1 - (1 - truth) * (0.95 + 0.05 * 50) / (0.05 * 50)
    values = np.where(large, random.binomial(50, rate, n) / 50, 1.0)
    return Sample([Group(values, UNIT, np.where(large, 50, 1))])


def errors_per_word(random: RandomState, n: int, truths: list[float]) -> list[Floats]:
    """Draw counts of errors and of words, in texts of very unequal length and difficulty."""
    words, difficulty = np.ceil(random.lognormal(3, 1, (n, 1))), random.gamma(2, 0.5, (n, 1))
    return [np.dstack([random.poisson(t * difficulty * words), words]) for t in truths]


def predictions(random: RandomState, n: int, truths: list[float]) -> list[Floats]:
    """Draw three labels to a cluster, a fifth of them positive. Precision and recall are equal."""
    labels = random.rand(n, 3) < 0.2
    chances = [np.where(labels, truth, (1 - truth) / 4) for truth in truths]
    return [1.0 * np.dstack([random.rand(n, 3) < chance, labels]) for chance in chances]


def rankings(random: RandomState, n: int, truths: list[float]) -> list[Floats]:
    """Draw such labels with normal scores, whose AUROC is the truth."""
    labels = random.rand(n, 3) < 0.2
    shifts = [math.sqrt(2) * NormalDist().inv_cdf(truth) for truth in truths]
    return [np.dstack([random.normal(shift * labels), labels]) for shift in shifts]


def corpus(kind: Corpus, trials: Trials, base: float | None = None) -> Draw:
    """Return a draw of pseudo-values: of one arm, or less those of a control at `base`."""

    def draw(random: RandomState, n: int, truth: float) -> Sample:
        arms = trials(random, n, [truth] if base is None else [base + truth, base])
        found = [pseudo_values(kind, arm.tolist()) for arm in arms]
        if None in found:
            return Sample([Group([])])
        return Sample([Group(found[0] if base is None else np.subtract(*found))], scale=1.0)

    return draw
