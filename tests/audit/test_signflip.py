"""The sign-flip test, against scipy and against counting in whole numbers."""

import math
import random
from collections import Counter
from hashlib import shake_128

import numpy as np
import pytest
from scipy import stats

from ledger.audit.statistics.exact import random_rows
from ledger.audit.statistics.signflip import sign_flip, smallest_p

LATTICE = "exact sign-flip on a lattice"
# A step and an offset: each arm's values are offset + step * k, rounded to a double.
GRIDS = [(1, 0), (0.1, 0.7), (1 / 3, 5), (1e-300, 0), (1e300, 0), (1e-3, 1.7e9), (1, 1e13)]


def scipy_p(values):
    return stats.permutation_test(
        (np.array(values, float),), np.sum, permutation_type="samples", n_resamples=np.inf
    ).pvalue


def counted_p(steps):
    sums = Counter({0: 1})
    for step in steps:
        previous, sums = sums, Counter()
        for total, ways in previous.items():
            sums[total + step] += ways
            sums[total - step] += ways
    observed = abs(sum(steps))
    return sum(ways for total, ways in sums.items() if abs(total) >= observed) / 2 ** len(steps)


def on_grid(steps, step, offset):
    pairs = [(offset + step * (n % 5 + k), offset + step * (n % 5)) for n, k in enumerate(steps)]
    scale = max(abs(value) for pair in pairs for value in pair)
    return sign_flip([left - right for left, right in pairs], "7 flips", scale)


@pytest.mark.parametrize("count", range(2, 12))
def test_p_matches_scipys_exact_test(count):
    draw = random.Random(count)
    values = [draw.gauss(0.5, 1) for _ in range(count)]
    assert sign_flip(values, "7 flips").p == pytest.approx(scipy_p(values), rel=1e-12)


@pytest.mark.parametrize(("step", "offset"), GRIDS)
def test_ties_and_zeros_survive_rounding_offsets_and_scale(step, offset):
    draw = random.Random(1)
    for _ in range(12):
        steps = [draw.randint(-2, 4) for _ in range(9)]
        found = on_grid(steps, step, offset)
        assert found.p == pytest.approx(scipy_p(steps), rel=1e-12), steps
        assert found.discordant == np.count_nonzero(steps)


@pytest.mark.parametrize("differences", [[], [0.0, -0.0], [0.1 + 0.2 - 0.3] * 12])
def test_no_discordant_cluster_gives_one(differences):
    found = sign_flip(differences, "7 flips", 0.3)
    assert (found.p, found.discordant, found.method) == (1, 0, "no discordant cluster")


def test_only_non_zero_differences_count_towards_the_twenty_that_are_enumerated():
    roots = [math.sqrt(n) for n in range(2, 23)]
    found = sign_flip(roots[:20] + [0.0] * 50, "7 flips")
    assert (found.p, found.method) == (2 / 2**20, "exact sign-flip")
    assert found.p == smallest_p(20)
    assert sign_flip(roots, "7 flips").method == "200,000 seeded sign flips"


@pytest.mark.parametrize(("step", "offset"), [*GRIDS[:-1], (0.1, 1e11), (1, 1e12)])
@pytest.mark.parametrize("count", [21, 60])
def test_the_lattice_matches_counting(step, offset, count):
    draw = random.Random(count)
    for _ in range(5):
        steps = [draw.choice([-7, -3, -1, 1, 2, 3, 6]) for _ in range(count)]
        found = on_grid(steps, step, offset)
        assert (found.p, found.method) == (pytest.approx(counted_p(steps), rel=1e-12), LATTICE)


def test_large_whole_numbers_are_a_lattice():
    steps = [20_011, -15_013, 9_001] * 8
    found = sign_flip(steps, "7 flips")
    assert (found.p, found.method) == (pytest.approx(counted_p(steps), rel=1e-12), LATTICE)


@pytest.mark.parametrize(("wins", "losses"), [(21, 0), (11, 11), (12, 11), (20, 36), (1600, 1400)])
def test_wins_and_losses_match_the_binomial_test(wins, losses):
    found = sign_flip([1.0] * wins + [-1.0] * losses + [0.0] * 9, "7 flips")
    expected = stats.binomtest(wins, wins + losses).pvalue
    assert (found.p, found.method) == (pytest.approx(expected, rel=1e-9, abs=0), LATTICE)


def test_p_never_underflows_to_zero():
    assert 0 < sign_flip([1.0] * 1200, "7 flips").p < 1e-300


def test_seeded_flips_follow_the_documented_stream_and_approach_the_exact_p():
    values = [math.sin(n) + 0.2 for n in range(1, 23)]
    stream = np.frombuffer(shake_128(b"7 flips 0").digest(600_000), np.uint8).reshape(-1, 3)
    signs = 1.0 - 2 * np.unpackbits(stream, axis=1, bitorder="little")[:, :22]
    extreme = int((np.abs(signs @ values) >= abs(sum(values)) - 1e-11).sum())
    found = sign_flip(values, "7 flips").p
    assert found == (extreme + 1) / 200_001
    assert extreme == 15832  # method 1 is frozen: this may never change
    assert sign_flip(values, "8 flips").p != found
    sums = np.zeros(1)
    for value in values:
        sums = np.concatenate([sums + value, sums - value])
    assert found == pytest.approx(np.mean(np.abs(sums) >= abs(sum(values)) - 1e-11), abs=0.003)


def test_seeded_flips_count_the_observed_signs():
    assert sign_flip([math.sqrt(n) for n in range(2, 62)], "7 flips").p == 1 / 200_001


def test_the_stream_starts_a_new_block_every_four_mebibytes():
    width = 2**21
    blocks = [block.tobytes() for block in random_rows("7 flips", 3, width)]
    expected = [shake_128(b"7 flips 0").digest(2 * width), shake_128(b"7 flips 1").digest(width)]
    assert blocks == expected
