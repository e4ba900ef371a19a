"""A quick, seeded part of `make simulations`, for method 2."""

import pytest

from benchmarks.simulations.designs import DESIGNS, EARLY_STOPPING
from benchmarks.simulations.shares import seeded
from benchmarks.simulations.studies import EARLY, LEVEL, simulate
from benchmarks.simulations.verdicts import BOUNDED, OLD_MARGIN, T_GUARD
from ledger.audit.statistics.decision import directed_test
from ledger.audit.statistics.student import spread
from ledger.stages.design.hypotheses import Hypothesis


@pytest.mark.parametrize("design", [name for name in DESIGNS if name != "seeds"])
def test_the_simulated_data_have_the_stated_truth(design):
    for case in DESIGNS[design]:
        sample = case.draw(seeded(case.name), 3_000, case.null)
        assert sample.mean == pytest.approx(case.null, abs=4 * spread(sample).error), case.name


@pytest.mark.parametrize("decider", [BOUNDED, T_GUARD], ids=["bounded", "guarded t"])
def test_a_margin_keeps_its_level_where_method_1_did_not(decider):
    case = DESIGNS["margin"][2]
    assert simulate(case, OLD_MARGIN, 50, case.null, 400).share.value > 0.25
    assert not simulate(case, decider, 50, case.null, 400).share.exceeds(LEVEL)


def test_early_looks_keep_the_level_and_save_calls():
    case = EARLY_STOPPING[3]
    assert not simulate(case, BOUNDED, 200, case.null, 500, EARLY).share.exceeds(LEVEL)
    assert 0.2 < simulate(case, BOUNDED, 200, case.effect, 200, EARLY).saved < 0.75


def test_the_margin_that_is_shown_as_method_1s_decides_as_method_1_does():
    arms = {"treatment": {"arm": "b"}, "control": {"arm": "a"}}
    claim = {"id": "H", "metric": "score", "direction": "not_less", "margin": 0.1}
    hypothesis, case, random = (
        Hypothesis.model_validate(claim | arms),
        DESIGNS["margin"][1],
        seeded(),
    )
    for _ in range(60):
        sample = case.draw(random, 30, -0.03)
        test, pointing = directed_test(hypothesis, sample.groups[0].values.tolist(), "0 flips")
        assert OLD_MARGIN.supports(sample, case.claim, 0.05) == (pointing and test.p < 0.05)
