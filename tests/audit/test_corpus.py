"""Corpus metrics against their definitions, and the jackknife against brute force."""

from itertools import combinations

import numpy as np
import pytest
from numpy.random import RandomState
from scipy import stats

from ledger.audit.statistics.corpus import corpus_value, pass_at, pseudo_values


def clusters_of(kind, seed):
    random = RandomState(seed)
    trial = {
        "ratio": lambda: (random.lognormal(), random.randint(1, 9)),
        "f1": lambda: (random.randint(2), random.randint(2)),
        "auroc": lambda: (round(random.rand(), 1), random.randint(2)),
    }[kind]
    return [[trial() for _ in range(random.randint(1, 6))] for _ in range(14)]


def test_a_ratio_and_f1_are_those_of_all_the_trials_together():
    assert corpus_value("ratio", [[(1, 2), (0, 1)], [(5, 5)]]) == 6 / 8
    precision, recall = 2 / 3, 2 / 4
    found = corpus_value("f1", [[(1, 1), (1, 0), (0, 0)], [(0, 1), (0, 1), (1, 1)]])
    assert found == pytest.approx(stats.hmean([precision, recall]))


@pytest.mark.parametrize("seed", range(3))
def test_auroc_is_mann_whitneys_u_over_the_pairs(seed):
    clusters = clusters_of("auroc", seed)
    scores, labels = np.concatenate(clusters).T
    positives, negatives = scores[labels == 1], scores[labels == 0]
    u = stats.mannwhitneyu(positives, negatives).statistic
    assert corpus_value("auroc", clusters) == pytest.approx(u / len(positives) / len(negatives))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["ratio", "f1", "auroc"])
def test_pseudo_values_agree_with_leaving_each_cluster_out(kind, seed):
    clusters = clusters_of(kind, seed)
    without = np.array([corpus_value(kind, clusters[:i] + clusters[i + 1 :]) for i in range(14)])
    expected = corpus_value(kind, clusters) + 13 * (without.mean() - without)
    assert pseudo_values(kind, clusters) == pytest.approx(expected.tolist())


def test_clusters_that_agree_have_equal_pseudo_values():
    assert len(set(pseudo_values("ratio", [[(0.1 * n, 0.3 * n)] for n in range(1, 30)]))) == 1


@pytest.mark.parametrize(
    ("kind", "clusters"),
    [
        ("ratio", []),
        ("ratio", [[(1, 0)], [(2, 0)]]),
        ("ratio", [[(1, 0.1)], [(1, 0.2)], [(1, -0.3)]]),
        ("ratio", [[(1e308, 1)], [(1e308, 1)]]),
        ("ratio", [[(1, 1e308)], [(1, 1e308)]]),
        ("f1", [[(0, 0)], [(0, 0)]]),
        ("auroc", [[(0.2, 1)], [(0.4, 1)]]),
    ],
)
def test_an_undefined_metric_has_no_value(kind, clusters):
    assert corpus_value(kind, clusters) is None
    assert pseudo_values(kind, clusters) is None


@pytest.mark.parametrize("kind", ["ratio", "f1", "auroc"])
def test_a_metric_that_rests_on_one_cluster_has_no_pseudo_values(kind):
    clusters = [[(1, 1)], [(0, 0)], [(0, 0)]]
    assert corpus_value(kind, clusters) == 1
    assert pseudo_values(kind, clusters) is None


@pytest.mark.parametrize("passes", range(7))
def test_pass_at_k_is_the_share_of_subsets_with_a_pass(passes):
    values = [1] * passes + [0] * (6 - passes)
    for k in range(1, 7):
        assert pass_at(k, values) == pytest.approx(np.mean([*map(any, combinations(values, k))]))
    assert pass_at(7, values) is None


def test_pass_at_k_does_not_overflow():
    assert pass_at(1_000, [1] + [0] * 1_999) == 0.5
