"""What may stay confirmatory is disclosed beside the verdict."""

import json
import re
from dataclasses import replace

import pytest

from ledger.audit.confirmatory.messages import MESSAGES
from tests.staged_study import (
    ALL,
    NEW,
    RENAMED,
    Plan,
    StagedStudy,
    against,
    cases,
    exclusion,
    other_results,
    scores,
)
from tests.study import ROOT, run_cli

IMPORTED, FRESH = Plan(), Plan(arms=RENAMED, results=other_results)
GREATER = 'direction = "greater"\n'
FAILS = scores(error=lambda n, treated, score: "late" * (treated and not score))
BLANKS = scores(score=lambda n, treated, score: "" if treated and not score else score)
TWO_AND_NONE = "H1: 2 treatment trials and 0 control trials"
SEEDS, BY_TOPIC = ("seed", *range(6)), 'cluster = "topic"'
OTHER_FAMILY = """\
[[hypotheses]]
id = "H2"
family = "other"
metric = "score"
treatment = { arm = "example" }
control = { arm = "control" }
direction = "different"
"""

# The stages in order, the last one's caveat, and some of its words.
DISCLOSED = {
    "failures dropped": (
        [Plan(results=FAILS, tail='[analysis]\nfailed = "drop"')],
        "failed_trials",
        f"{TWO_AND_NONE} failed, and are left out",
    ),
    "failures imputed": (
        [Plan(results=FAILS, tail="[analysis]\nfailed = { score = 1 }")],
        "failed_trials",
        f"{TWO_AND_NONE} failed, and take",
    ),
    "blanks dropped": (
        [Plan(results=BLANKS, tail='[metrics.score]\nundefined = "drop"')],
        "undefined_dropped",
        TWO_AND_NONE,
    ),
    "blanks imputed": (
        [Plan(results=BLANKS, tail="[metrics.score]\nundefined = 1")],
        "undefined_imputed",
        TWO_AND_NONE,
    ),
    "blanks in both arms": (
        [Plan(results=scores(score=lambda n, treated, score: "" if n == 7 else score))],
        "undefined_dropped",
        "1 treatment trial and 1 control trial",
    ),
    "exclusion on another metric": (
        [
            Plan(
                results=scores(seconds=lambda n, treated, score: 9 * (treated and not score)),
                tail=exclusion('unless = { metric = "seconds", at_most = 5 }'),
            )
        ],
        "excluded_trials",
        TWO_AND_NONE,
    ),
    "items used before": ([Plan(items=ALL[:8]), FRESH], "reused_items", "8 from stage s1"),
    "new items until it works": ([IMPORTED, Plan(items=NEW)], "other_attempts", "in stage s1"),
    "two families": ([Plan(tail=OTHER_FAMILY)], "several_families", "Each of 2 families"),
    "for_each": (
        [Plan(factor=("size", 1, 2, 3), claim=GREATER + 'for_each = "size"')],
        "several_families",
        "Each of 3 families",
    ),
    "no model": ([Plan("python", ALL[:8])], "no_model_calls", "before the freeze"),
    "a token call beside earlier results": (
        [
            IMPORTED,
            Plan("python", top='builds_on = ["s1"]', models=["old"], code='trial.ask("Say 1")'),
        ],
        "reads_results",
        "stage s1",
    ),
    "the same results again": (
        [IMPORTED, Plan(top='replication_of = "s1"')],
        "same_results",
        "stage s1",
    ),
    "clusters dropped on new items": (
        [Plan(table=BY_TOPIC), Plan(items=NEW)],
        "clusters_changed",
        "stage s1",
    ),
    "items regrouped": ([IMPORTED, replace(FRESH, table=BY_TOPIC)], "clusters_changed", "s1"),
    "a baseline of other items": (
        [
            Plan(id="{row}"),
            Plan(items=range(200, 216), id="{row}", results=other_results, contrast=against("s1")),
        ],
        "baseline_items_differ",
        "stage s1",
    ),
    "copies": ([Plan(items=[*ALL, 1, 1, 2], id="{row}")], "duplicate_items", "3 items"),
    "t": ([Plan(claim=GREATER + 'test = "t"')], "approximate_test", "approximate"),
    "unpaired": ([Plan(claim=GREATER + "paired = false")], "unpaired", "as if independent"),
    "assigned": ([Plan("prompt", top='assign = "arm"')], "assigned", "the author chose it"),
    "seeds as noise": ([Plan(factor=SEEDS)], "factor_as_noise", 'unit = "seed"'),
    "seeds as units": (
        [Plan(factor=SEEDS, tail='[analysis]\nunit = "seed"')],
        "fixed_items",
        "these items alone",
    ),
    "unequal arms": (
        [
            Plan(factor=SEEDS),
            replace(
                FRESH, contrast=against("s1", treated="shown"), claim=GREATER + 'test = "sign-flip"'
            ),
        ],
        "unequal_arms",
        "not exchangeable",
    ),
    "side condition on its estimate": (
        [Plan(claim=GREATER + 'side_conditions = [{metric="score", at_least=0, on="estimate"}]')],
        "side_condition_on_estimate",
        "estimate alone",
    ),
    "early stop": (
        [Plan("prompt", [4 * n + 1 for n in range(40)], tail="[analysis]\nstop_early = true")],
        "early_stop",
        "look 1 of 4",
    ),
}
# A bundle of format 1, a stage, and the doubts that its confirmatory hypotheses now disclose.
FORMAT_1 = [
    ("statistics", "tests", {"unsafe_margin", "unsafe_side_condition", "undefined_values"}),
    ("statistics", "excluded", {"exclusion_on_tested_metric", "chosen_subset"}),
    ("statistics", "later", {"recomputed_results"}),
    ("amended", "based", {"chosen_subset", "rerun"}),
]


@pytest.fixture
def staged(study, server):
    return StagedStudy(study, server)


@pytest.mark.parametrize(("plans", "code", "words"), **cases(DISCLOSED))
def test_it_stays_confirmatory_with_a_caveat(staged, plans, code, words):
    verdict = staged.play(*plans)
    assert verdict["why"] == ""
    assert verdict["decision"] != "incomplete"
    assert words in verdict["caveats"][code]


def test_a_plain_study_has_no_caveat(staged):
    assert staged.play(Plan("prompt"))["caveats"] == {}


def test_a_budget_stop_keeps_the_arms_paired_and_is_disclosed(staged):
    plan = Plan("prompt", tail="[budget]\ncalls = 7")
    verdict = staged.play(plan)
    assert verdict["decision"] == "incomplete"
    assert [arm["completed"] for arm in staged.study.analysis("s1")["arms"]] == [3, 3]
    assert "budget_stop" in verdict["caveats"]
    staged.amend("s1", replace(plan, tail=""))
    staged.run("s1")
    verdict = staged.verdict("s1")
    assert (verdict["decision"], verdict["why"]) == ("supported", "")
    assert verdict["caveats"].keys() & {"budget_stop", "budget_changed"} == {"budget_changed"}


def test_a_family_that_was_dropped_after_its_results_still_counts(staged):
    staged.play(Plan(tail=OTHER_FAMILY))
    staged.amend("s1", IMPORTED)
    assert "several_families" in staged.verdict("s1")["caveats"]


def test_stages_that_are_frozen_together_name_each_other(staged):
    staged.freeze("a", Plan("prompt"))
    staged.freeze("b", Plan("prompt", code="Well. "))
    for name in "ab":
        staged.run(name)
    first, second = (staged.verdict(name)["caveats"] for name in "ab")
    assert "stage b" in first["other_attempts"]
    assert "16 from stage a" in second["reused_items"]


def golden(bundle, stage):
    path = ROOT / "tests" / "fixtures" / "golden" / "format-1" / f"{bundle}.ledger"
    now = run_cli("-C", path, "analyze", stage, "--json", cwd=ROOT).json
    return now["hypotheses"], json.loads(path.with_suffix(".json").read_text())["analyze"][stage]


def test_restarted_trials_are_counted_per_arm():
    (verdict,), _ = golden("half-run", "killed")
    caveats = {caveat["code"]: caveat["message"] for caveat in verdict["caveat_details"]}
    assert re.match(
        r"H1: \d treatment trials? and \d control trials? were", caveats["restarted_trials"]
    )


@pytest.mark.parametrize(("bundle", "stage", "codes"), FORMAT_1)
def test_a_stage_of_format_1_keeps_its_status_and_discloses_new_doubts(bundle, stage, codes):
    now, then = golden(bundle, stage)
    assert [h["confirmatory"] for h in now] == [h["confirmatory"] for h in then["hypotheses"]]
    found = [(h["id"], c) for h in now if h["confirmatory"] for c in h["caveat_details"]]
    assert codes <= {caveat["code"] for name, caveat in found if caveat["message"].startswith(name)}


def test_the_manual_lists_every_code():
    page = (ROOT / "docs" / "explanation" / "confirmatory.md").read_text("utf-8")
    assert set(re.findall(r"^\| `(\w+)` \|", page, re.MULTILINE)) == MESSAGES.keys()
