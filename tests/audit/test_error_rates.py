"""A quick, seeded version of `make simulations`."""

import math

import pytest

from benchmarks.simulations.method_1 import at_the_margin, under_the_null


def three_errors(rate, total):
    return 3 * math.sqrt(rate * (1 - rate) / total)


@pytest.mark.parametrize("metric", ["Normal", "Skewed, arms alike", "0/1"])
def test_a_family_errs_no_more_often_than_alpha(metric):
    errors, _ = under_the_null(metric, 15, 800)
    assert 0 < errors.value <= 0.05 + three_errors(0.05, 800)


def test_six_normal_clusters_are_covered_95_times_in_100():
    errors, coverage = under_the_null("Normal", 6, 600)
    assert errors.hits == 0  # 3 * 2 / 64 is above alpha
    assert coverage.value == pytest.approx(0.95, abs=three_errors(0.95, 1800))


def test_a_margin_below_a_perfect_control_errs_whenever_every_cluster_ties():
    """The documented weakness: the differences are not symmetric about the margin."""
    ties = 0.9**10
    found = at_the_margin(1.0, 0.1, 10, 4000)
    assert found.value == pytest.approx(ties, abs=three_errors(ties, 4000))
