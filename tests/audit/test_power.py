"""`ledger power`, against the real test and against references worked out another way."""

import math

import numpy as np
import pytest
from scipy import stats

from ledger.audit.statistics.scenarios import RateScenario
from ledger.audit.statistics.signflip import sign_flip
from ledger.audit.statistics.simulation import PlannedTest
from tests.study import DESIGN, run_cli

NEAR = 0.035  # three standard errors of 2,000 simulations
SECOND = DESIGN[DESIGN.index("[[hypotheses]]") :].replace("H1", "H2")


def clusters(study, count, size=1):
    rows = "".join(f"q{n},t{n // size},0,1\n" for n in range(count * size))
    study.write("items.csv", "id,topic,base,gain\n" + rows)


def prospect(study, *options):
    return study.ledger("power", "design.toml", *options, "--json").json["hypotheses"][0]


def t_power(n, effect, level=0.05):
    return stats.nct.sf(stats.t.isf(level / 2, n - 1), n - 1, effect * math.sqrt(n))


@pytest.mark.parametrize("margin", [0, 0.25])
@pytest.mark.parametrize("decimals", [0, 9])
@pytest.mark.parametrize(("n", "disagreements"), [(6, 0), (13, 0), (20, 6)])
def test_the_simulated_test_decides_as_the_real_one(n, disagreements, decimals, margin):
    random = np.random.RandomState(n)
    rows = random.normal(2.4 / math.sqrt(n), 1, (200, n)).round(decimals)
    real = [sign_flip(list(row), "").p < 0.05 and row.sum() > 0 for row in rows + margin]
    assert 0 < sum(real) < 200
    assert (PlannedTest(0.05, margin, False, 0).passes(rows) != real).sum() <= disagreements


@pytest.mark.parametrize("n", [30, 10_000])
def test_normal_power_is_that_of_the_noncentral_t_at_holms_level(study, n):
    clusters(study, n)
    study.write("design.toml", DESIGN + SECOND)
    effect = 2.5 / math.sqrt(n)
    found = prospect(study, "--sd", 4, "--effect", 4 * effect, "--power", 0.9)
    assert (found["clusters"], found["level"]) == (n, 0.025)
    assert found["power"] == pytest.approx(t_power(n, effect, 0.025), abs=NEAR)
    assert t_power(n, found["detectable_effect"] / 4, 0.025) == pytest.approx(0.9, abs=NEAR)


@pytest.mark.parametrize(
    ("direction", "effect", "signed", "distance"),
    [
        ('"less"', 0.2, -0.2, 0.2),
        ('"less"', -0.2, -0.2, 0.2),
        ('"not_less"\nmargin = 0.2', 0, 0, 0.2),
        ('"not_greater"\nmargin = 0.3', -0.1, 0.1, 0.2),
    ],
)
def test_directions_and_margins_are_simulated(study, direction, effect, signed, distance):
    clusters(study, 150)
    study.edit("design.toml", '"greater"', direction)
    found = prospect(study, "--effect", effect)
    assert found["effect"] == signed
    assert found["power"] == pytest.approx(t_power(150, distance), abs=NEAR)


@pytest.mark.parametrize(("n", "effect"), [(40, 0.3), (150, 0.15)])
def test_a_rate_has_the_power_of_the_exact_mcnemar_test(study, n, effect):
    clusters(study, n)
    win, loss = (0.5 + effect) * 0.5, (0.5 - effect) * 0.5
    discordant, wins = np.ogrid[: n + 1, : n + 1]
    chances = stats.binom.pmf(discordant, n, win + loss) * stats.binom.pmf(
        wins, discordant, win / (win + loss)
    )
    expected = chances[2 * stats.binom.sf(wins - 1, discordant, 0.5) < 0.05].sum()
    found = prospect(study, "--rate", 0.5, "--effect", effect)
    assert found["power"] == pytest.approx(expected, abs=NEAR)


def test_rates_follow_cluster_sizes_repeats_and_correlation():
    world = RateScenario([1, 4], [2, 3], 0.3, 0.5, 1)
    drawn = world.differences(0, 100_000, np.random.RandomState(0))
    item = 0.3 * 0.7 * (1 - 0.5) * (1 / 2 + 1 / 3)
    assert drawn.var(axis=0) == pytest.approx([item, item / 4], rel=0.03)
    total, _ = world.sums(0.2, 100_000, np.random.RandomState(0))
    assert total.mean() == pytest.approx(0.4, abs=0.01)


def test_the_designs_cluster_sizes_and_repeats_reach_the_simulation(study):
    clusters(study, 150, size=2)
    study.edit("design.toml", "repeats = 1", "repeats = 3")
    found = prospect(study, "--rate", 0.5, "--effect", 0.05)
    sd = math.sqrt((0.25 + 0.55 * 0.45) / 6)
    assert found["power"] == pytest.approx(t_power(150, 0.05 / sd), abs=NEAR)


def test_a_pilot_gives_its_spread_and_not_its_effect(finished):
    clusters(finished, 150)
    finished.edit("design.toml", '"pilot"', '"main"')
    size, found = len(finished.events()), prospect(finished, "--pilot", "pilot", "--effect", 0.2)
    sd = math.sqrt(8 / 7)  # of 1.5 and 3.5, four times each
    assert found["sd"] == pytest.approx(sd)
    assert found["power"] == pytest.approx(t_power(150, 0.2 / sd), abs=NEAR)
    assert found == prospect(finished, "--pilot", "pilot", "--effect", 0.2)
    assert len(finished.events()) == size
    finished.edit("design.toml", '{ arm = "control" }', '{ stage = "pilot", arm = "control" }')
    assert prospect(finished, "--rate", 0.5)["clusters"] == 16


def test_it_needs_no_study_and_says_what_it_assumes_and_leaves_out(study):
    clusters(study, 5)
    side = 'side_conditions = [{ metric = "cost", at_most = 1 }]'
    path = study.write("design.toml", DESIGN + side)
    out = run_cli("power", path, "--effect", 9, cwd=study.folder.parent).out
    for words in "standard deviation 1", "side conditions of H1", "too few clusters", "no effect":
        assert words in out
    assert prospect(study, "--effect", 9)["power"] == 0
    assert prospect(study, "--rate", 0.9, "--effect", 0.2)["power"] is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--sd 1 --rate 0.5", "only one"),
        ("--correlation 0.5", "--rate as well"),
        ("--sd 0", "--sd must be"),
        ("--effect nan", "--effect must be"),
        ("--power 80", "--power must be"),
        ("--rate 60", "--rate must be"),
        ("--pilot pilto", "no stage 'pilto'"),
        ("--pilot pilot", "run the pilot"),
    ],
)
def test_bad_assumptions_are_refused(study, options, message):
    study.ledger("freeze", "design.toml")
    assert message in study.ledger("power", "design.toml", *options.split(), status=2).err
