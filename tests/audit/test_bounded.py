"""Gaffke's bound, against its definition and against the tests that it generalises."""

import numpy as np
import pytest
from numpy.random import RandomState
from scipy import stats

from ledger.audit.statistics.gaffke import MOST_RECURSED, bounded_tail, recursion
from ledger.audit.statistics.inference import Claim, interval, p_value
from ledger.audit.statistics.sample import Group, Sample


def unit(values, weights=None):
    return Group(list(values), (0, 1), weights)


def p(claim, *groups):
    return p_value("bounded", Sample(groups), claim, "").p


@pytest.mark.parametrize(
    ("group", "claim", "expected"),
    [
        (unit([0] * 36), Claim(high=0.1), 0.0450568),
        (unit([1] * 97 + [0] * 3), Claim(0.9), 0.015673),
        (unit([0.2, 0.5, 0.6, 0.7, 0.9, 1]), Claim(0.3), 643 / 16800),
        (Group([0] * 6, (-1, 1)), Claim(-0.1), 1),
        (Group([0] * 36, (-1, 1)), Claim(-0.1), 0.0450568),
    ],
)
def test_reference_values(group, claim, expected):
    assert p(claim, group) == pytest.approx(expected, rel=2e-6)


@pytest.mark.parametrize(("hits", "count"), [(0, 1), (0, 36), (7, 20), (50, 50), (4_321, 5_000)])
def test_zeros_and_ones_give_clopper_pearson(hits, count):
    group = unit([1] * hits + [0] * (count - hits))
    found = interval("bounded", Sample([group]), "")
    expected = stats.binomtest(hits, count).proportion_ci(method="exact")
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-10)
    for claim, side in ((Claim(0.85), "greater"), (Claim(high=0.85), "less")):
        tail = stats.binomtest(hits, count, 0.85, alternative=side).pvalue
        assert p(claim, group) == pytest.approx(min(1, 2 * tail), rel=1e-9, abs=1e-300)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("count", [2, 7, 25])
def test_the_recursion_agrees_with_draws_from_the_simplex(count, weighted):
    random, draws = RandomState(count), 50_000
    values = random.rand(count).round(1)
    weights = random.randint(1, 9, count) if weighted else np.ones(count)
    shares = random.dirichlet(np.ones(count + 1), draws) * np.append(weights, weights.max())
    means = shares @ np.append(values, 0) / shares.sum(axis=1)
    tail = bounded_tail(Sample([unit(values, weights.tolist())]))
    for chance in (0.025, 0.3, 0.9):
        error = (chance * (1 - chance) / draws) ** 0.5
        assert tail(np.quantile(means, chance)) == pytest.approx(chance, abs=4 * error)


MANY = MOST_RECURSED + 200
SHAPES = {
    "uniform": RandomState(0).rand(MANY),
    "skewed": RandomState(0).lognormal(0, 3, MANY),
    "close to the top": 1 - RandomState(0).rand(MANY) / 1_000,
    "two rare values": np.append(np.zeros(MANY), [0.5, 1]),
    "two rare losses": np.append(np.ones(MANY), [0.5, 0.1]),
    "one outlier": np.append(RandomState(0).rand(MANY) / 1e6, 1),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_the_saddlepoint_is_close_to_the_recursion_and_hardly_ever_below_it(shape):
    sample = Sample([Group(SHAPES[shape].tolist(), (0, np.inf))])
    for level in (0.5, 0.05, 1e-6):
        distances = np.append(SHAPES[shape], 0) - interval("bounded", sample, "", level=level).low
        exact = recursion(distances[distances > 0], -distances[distances < 0])
        assert 0.998 < level / 2 / exact < 1.15


@pytest.mark.parametrize("seed", range(8))
def test_two_groups_give_fishers_p_at_the_least_favourable_split(seed):
    random = RandomState(seed)
    sizes = random.randint(3, 20, 2) if seed < 5 else (52, 60)
    weights = [random.lognormal(0, 1.5, n).tolist() if seed % 2 else None for n in sizes]
    first = unit(random.beta(4, 1, sizes[0]).round(seed % 3), weights[0])
    second = unit(random.beta(1, 4, sizes[1]).round(seed % 3), weights[1]).negated()
    gap = -0.1 if seed < 5 else 0.4
    one, other = (bounded_tail(Sample([group])) for group in (first, second))
    product = max(one(split) * other(gap - split) for split in np.linspace(0.05, 0.95, 120))
    expected = stats.chi2.sf(-2 * np.log(product), 4)
    assert expected <= bounded_tail(Sample([first, second]))(gap) <= 1.3 * expected


@pytest.mark.parametrize("middle", [0.1, 0.5, 0.95])
def test_no_distribution_on_three_points_errs_above_the_level(middle):
    """Every sample of 10 is enumerated, so these error rates are exact."""
    points = np.array([0, middle, 1])
    counts = np.array([(i, k, 10 - i - k) for i in range(11) for k in range(11 - i)])
    lows = np.array([interval("bounded", Sample([unit(points.repeat(c))]), "").low for c in counts])
    errors = [
        stats.multinomial.pmf(counts, 10, chances) @ (lows > chances @ points)
        for chances in RandomState(0).dirichlet([0.5] * 3, 200)
    ]
    assert 0.01 < max(errors) <= 0.025


def test_equal_weights_change_nothing():
    values = [0.2, 0.5, 0.6, 0.7, 0.9, 1]
    assert p(Claim(0.3), unit(values, [7] * 6)) == p(Claim(0.3), unit(values))


def test_one_heavy_cluster_counts_for_little_more_than_one():
    assert p(Claim(0.5), unit([1] * 20, [10_000] + [1] * 19)) > 0.9


def test_rounding_noise_does_not_lift_a_mean_off_its_limit():
    assert p(Claim(0.3), Group([0.1 + 0.2] * 50, (0.3, 1))) == 1
    assert p(Claim(0.1), Group([1000.1] * 9, (1000.1, 1001)), Group([-1000] * 9, (-1000, 0))) == 1


def test_a_range_with_one_end_bounds_one_side():
    group = Group([3, 4, 5, 6] * 5, (0, np.inf))
    found = interval("bounded", Sample([group]), "")
    assert 3 < found.low < 4.5
    assert found.high is None
    assert p(Claim(high=1e9), group) == 1
