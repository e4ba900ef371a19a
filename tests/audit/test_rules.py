"""Frozen rules for failures, exclusions, subsets, families and earlier stages."""

import pytest

from tests.study import DESIGN, TRIAL

EXCLUDE = '[[analysis.exclude]]\nreason = "Planned"\n'
# Both items of the first cluster, which gains 1.5 and scores 0.5 in the control, fail when treated.
FAILING = TRIAL.replace(
    "return", 'assert (item["topic"], condition["arm"]) != ("t0", "example")\n    return'
)


def decided(study, design, stage="pilot"):
    study.write("design.toml", design)
    study.ledger("freeze", "design.toml")
    study.ledger("run", stage, status=None)
    return study.analysis(stage)["hypotheses"]


@pytest.mark.parametrize(
    ("rule", "decision", "estimate", "clusters"),
    [
        ("", "incomplete", 18.5 / 7, 7),
        ('[analysis]\nfailed = "drop"', "supported", 18.5 / 7, 7),
        ("[analysis]\nfailed = { score = -20 }", "not_supported", -2 / 8, 8),
        (EXCLUDE + 'where = { topic = "t0" }', "supported", 18.5 / 7, 7),
        (EXCLUDE + 'unless = { metric = "score", at_most = 99 }', "incomplete", 18.5 / 7, 7),
        ('where = { gain = ["3", "4"] }', "not_supported", 3.5, 4),
    ],
)
def test_failing_the_bad_trials_helps_only_as_far_as_was_frozen(
    study, rule, decision, estimate, clusters
):
    study.write("trial.py", FAILING)
    (found,) = decided(study, DESIGN + rule)
    assert (found["decision"], found["clusters"]) == (decision, clusters)
    assert found["estimate"] == pytest.approx(estimate)
    assert [arm["failed"] for arm in study.analysis()["conditions"]] == [0, 2]


def test_a_trial_excluded_by_its_result_takes_its_item_from_both_arms(study):
    # Only q11 scores above 5: its base is 2 and its gain 4. That leaves its cluster a gain of 3.
    (found,) = decided(study, DESIGN + EXCLUDE + 'unless = { metric = "score", at_most = 5 }')
    assert (found["items"], found["items_dropped"], found["estimate"]) == (15, 1, 19.5 / 8)


def test_a_descriptive_family_is_corrected_apart_and_cannot_be_promoted(study):
    second = DESIGN[DESIGN.index("[[hypotheses]]") :].replace("H1", "H2").replace("primary", "side")
    found = decided(study, DESIGN + second + "[families.side]\nconfirmatory = false")
    assert [(h["confirmatory"], h["p_adjusted"]) for h in found] == [(True, 2**-7), (False, 2**-7)]
    study.edit("design.toml", "= false", "= true")
    study.ledger("amend", "design.toml", "--reason", "It worked")
    assert [h["confirmatory"] for h in study.analysis()["hypotheses"]] == [True, False, False]


def test_a_baseline_is_disclosed_and_stays_as_it_was_when_named(finished):
    design = DESIGN.replace('"pilot"', '"main"').replace('["control", "example"]', '["example"]')
    finished.write("main.toml", design.replace('{ arm = "c', '{ stage = "pilot", arm = "c'))
    finished.ledger("freeze", "main.toml")
    finished.ledger("run", "main")
    finished.edit("trial.py", '"score": ', '"score": 100 + ')
    finished.ledger("amend", "design.toml", "--reason", "Rescale")
    finished.ledger("run", "pilot")
    (found,) = finished.analysis("main")["hypotheses"]
    assert (found["estimate"], found["baselines"]) == (2.5, ["pilot"])
    # Its treatment is the pilot's own, so all of this was known.
    assert found["not_confirmatory_because"] == ["it repeats trials of stage pilot"]


def test_a_stage_builds_only_on_finished_results_and_can_read_them(study):
    study.ledger("freeze", "design.toml")
    design = DESIGN.replace('"pilot"', '"main"\nbuilds_on = ["pilot"]')
    study.write("design.toml", design)
    assert "finish it first" in study.ledger("freeze", "design.toml", status=2).err
    study.ledger("run", "pilot")
    study.edit("trial.py", 'int(item["gain"])', 'len(trial.results("pilot"))')
    (found,) = decided(study, design, "main")
    assert (found["estimate"], found["confirmatory"]) == (32, False)
