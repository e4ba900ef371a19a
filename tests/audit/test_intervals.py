"""Means and their intervals, against scipy."""

import math
import struct
import sys
from hashlib import shake_128

import numpy as np
import pytest
from scipy import stats

from ledger.audit.statistics.intervals import Estimate, estimate

SEED = "7 bootstrap"


def skewed(count):
    return [math.exp(math.sin(n)) for n in range(count)]


@pytest.mark.parametrize("count", [2, 3, 10, 29])
@pytest.mark.parametrize("scale", [1, 1e-200, 1e200])
def test_the_t_interval_matches_scipy_at_any_scale(count, scale):
    values = skewed(count)
    low, high = stats.ttest_1samp(values, 0).confidence_interval()
    found = estimate([value * scale for value in values], SEED)
    assert found.method == "t"
    scaled = [x / scale for x in (found.value, found.low, found.high)]
    assert scaled == pytest.approx([np.mean(values), low, high], rel=1e-10)


@pytest.mark.parametrize("count", [30, 200])
def test_the_bootstrap_agrees_with_scipys(count):
    values = skewed(count)
    low, high = stats.bootstrap(
        (values,), np.mean, method="percentile", n_resamples=20_000, random_state=1
    ).confidence_interval
    found = estimate(values, SEED)
    assert found.method == "bootstrap"
    assert (found.low, found.high) == pytest.approx((low, high), abs=0.03 * (high - low))


def test_the_bootstrap_follows_the_documented_stream():
    values = sorted(skewed(30))
    rows = struct.iter_unpack("<30I", shake_128(b"7 bootstrap 0").digest(10_000 * 120))
    means = sorted(math.fsum(values[u * 30 >> 32] for u in row) / 30 for row in rows)
    found = estimate(skewed(30), SEED)
    assert (found.low, found.high) == pytest.approx((means[249], means[9750]), rel=1e-11)
    assert (found.low, found.high) == (
        1.01483536516,
        1.59834839608,
    )  # method 1 is frozen: these may never change
    assert estimate(values[::-1], SEED) == found != estimate(values, "8 bootstrap")


@pytest.mark.parametrize(("count", "method"), [(5, "bootstrap"), (50, "t")])
def test_a_frozen_method_overrides_the_default(count, method):
    assert estimate(skewed(count), SEED, method).method == method


def test_one_value_has_no_interval_and_none_has_no_mean():
    assert (estimate([0.5], SEED), estimate([], SEED)) == (Estimate(0.5), Estimate(None))


@pytest.mark.parametrize("method", ["t", "bootstrap"])
@pytest.mark.parametrize("value", [0, 0.05, -1e-300, 1.5e308])
def test_equal_values_give_exactly_that_value(method, value):
    assert estimate([value] * 30, SEED, method) == Estimate(value, value, value, method)


def test_a_mean_that_cancels_is_zero():
    assert estimate([0.1, 0.2, -0.3], SEED).value == 0


def test_a_bound_that_overflows_stays_finite():
    found = estimate([1e308, -1e308], SEED)
    assert (-found.low, found.high) == pytest.approx([sys.float_info.max] * 2)
