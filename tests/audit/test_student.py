"""The t test against SciPy's, and the guards that set it apart."""

import numpy as np
import pytest
from numpy.random import RandomState
from scipy import stats

from ledger.audit.statistics.inference import TOO_FEW, Claim, interval, p_value
from ledger.audit.statistics.sample import Group, Sample
from ledger.audit.statistics.student import spread

# Student (1908): extra hours of sleep of ten patients, under two drugs.
FIRST = np.array([0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0])
SECOND = np.array([1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4])
DIFFERENT = Claim(0, 0)


def p(sample, claim=DIFFERENT):
    return p_value("t", sample, claim, "").p


def arms(treatment, control):
    return Sample([Group(list(treatment)), Group(list(control)).negated()])


def symmetric(seed, count, centre, sd=1.0):
    half = RandomState(seed).normal(0, sd, count // 2)
    return centre + np.append(half, -half)


def assert_agrees(sample, claim, expected):
    found = interval("t", sample, "")
    assert p(sample, claim) == pytest.approx(expected.pvalue, rel=1e-9)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), rel=1e-9)


def test_the_sleep_data_give_the_reference_values():
    assert p(Sample([Group((SECOND - FIRST).tolist())], discordant=9)) == 0.00390625
    assert p(arms(SECOND, FIRST)) == pytest.approx(0.0793941, rel=1e-6)


@pytest.mark.parametrize("count", [4, 12, 300])
def test_symmetric_values_agree_with_scipy(count):
    values, control = symmetric(1, count, 0.4), symmetric(2, 2 * count, 0.1, 3)
    assert_agrees(Sample([Group(values.tolist())]), Claim(0.2, 0.2), stats.ttest_1samp(values, 0.2))
    assert_agrees(
        arms(values, control), DIFFERENT, stats.ttest_ind(values, control, equal_var=False)
    )
    paired = control[:count] + values
    differences = Sample([Group((paired - control[:count]).tolist())], discordant=max(count, 60))
    assert_agrees(differences, DIFFERENT, stats.ttest_rel(paired, control[:count]))


@pytest.mark.parametrize("seed", range(5))
def test_skew_widens_the_interval_on_its_long_side_alone(seed):
    values = RandomState(seed).lognormal(size=25)
    plain = stats.ttest_1samp(values, 0).confidence_interval()
    found = interval("t", Sample([Group(values.tolist())]), "")
    assert found.low == pytest.approx(plain.low)
    assert found.high > plain.high * 1.01


def test_equivalence_takes_the_larger_of_two_one_sided_tests():
    values = symmetric(3, 40, 0.1)
    tail = stats.ttest_1samp(values, 0.5, alternative="less").pvalue
    assert p(Sample([Group(values.tolist())]), Claim(-0.5, 0.5)) == pytest.approx(2 * tail)


def test_weights_give_the_jackknifes_error():
    random = RandomState(4)
    values, weights = random.rand(15), random.randint(1, 30, 15)
    without = [np.average(np.delete(values, i), weights=np.delete(weights, i)) for i in range(15)]
    changes = np.array(without) - np.average(values, weights=weights)
    found = spread(Sample([Group(values.tolist(), weights=weights.tolist())]))
    assert found.error == pytest.approx(np.sqrt(14 / 15 * (changes**2).sum()))
    assert found.freedom == pytest.approx(weights.sum() ** 2 / (weights**2).sum() - 1)


@pytest.mark.parametrize("values", [[], [3], [3] * 50, [0.3, 0.1 + 0.2] * 25])
def test_values_that_do_not_vary_support_nothing(values):
    sample = Sample([Group(values)])
    assert p(sample) == 1
    assert interval("t", sample, "").method == TOO_FEW


def test_a_small_arm_that_missed_a_rare_event_is_not_taken_to_be_exact():
    small, large = [0] * 5, [1] * 20 + [0] * 180  # Welch's own p is 0.000005
    assert p(arms(small, large)) > 0.4


def test_an_arm_that_does_not_vary_costs_nothing_if_the_sizes_are_equal():
    values = symmetric(5, 12, 0.8)
    assert p(arms(values, [0] * 12)) == pytest.approx(stats.ttest_1samp(values, 0).pvalue)


def test_the_floor_keeps_zero_in_the_interval():
    sample = Sample([Group([1.0, 1.1, 0.9, 1.0, 1.05])], discordant=5)
    assert p(sample) == 1 / 16
    assert interval("t", sample, "").low == 0


@pytest.mark.parametrize("hits", range(1, 6))
def test_leaving_out_the_range_of_zeros_and_ones_buys_nothing(hits):
    values, claim = [1] * hits + [0] * (50 - hits), Claim(high=0.1)
    guard = Sample([Group(values, (0, 1))])
    assert p(Sample([Group(values)], guard=guard), claim) >= p_value("bounded", guard, claim, "").p
