"""Means by factors and item columns."""

import math
import re
from statistics import fmean

import pytest

import ledger
from tests.study import DESIGN
from tests.tracing import opened, traced, values

UNTESTED = DESIGN.partition("[[hypotheses]]")[0]


def run(study, design):
    study.ledger("freeze", study.write("design.toml", design))
    study.ledger("run", "pilot")
    return study.analysis()


def cells(analysis, metric="score"):
    means = (mean for mean in analysis["means_by"] if mean["metric"] == metric)
    return {tuple(mean["condition"].values()): mean for mean in means}


def test_two_names_read_as_a_grid_whose_rows_lead_to_their_trials(study):
    found = run(study, UNTESTED + '[analysis]\nby = ["arm", "gain"]\n')
    for gain in range(1, 5):
        base = fmean(n % 3 for n in range(gain - 1, 16, 4))
        assert cells(found)["control", str(gain)]["mean"] == pytest.approx(base)
        assert cells(found)["example", str(gain)]["mean"] == pytest.approx(base + gain)
    text = study.ledger("analyze", "pilot").out
    assert re.search(r"score by arm and gain\n  arm +1 +2 +3 +4\n.*\n  control  0.750 \[", text)
    assert "not frozen" not in text
    macro = r"\newcommand{\ledgerPilotMeansByScoreExampleTwoMean}{\ensuremath{3.000}}"
    assert macro in study.ledger("report", "pilot", "--format", "tex").out
    with opened(study.folder) as verified:
        control, _ = traced(verified, "pilot")["means_by_score"]
        assert fmean(values(control["trials"], "score")) == 15 / 16


def test_factors_are_kept_unless_one_is_named_and_a_reader_may_regroup(finished):
    def by(*names):
        return finished.ledger("analyze", "pilot", *(f"--by={n}" for n in names), "--json").json

    assert by()["means_by"] == by()["by"] == []
    assert by("base")["by"] == ["arm", "base"]
    assert by("arm")["means_by"] == by()["means"]
    assert len(by("arm", "base", "gain")["means_by"]) == 24
    assert by("base")["hypotheses"] == by()["hypotheses"]
    with ledger.Study(finished.folder) as study:
        assert study.analyze("pilot", by="base").to_dict() == by("base")
    report = finished.ledger("report", "pilot", "--by", "topic").out
    assert re.search(r"\| topic +\| control +\| example +\|", report)  # too wide, so it is turned
    assert "This grouping was not frozen." in report
    assert "report pilot --by topic\n" in report


def test_means_follow_the_unit_the_weights_the_scale_and_corpus_metrics(study):
    study.write("items.csv", "id,topic,set,x\na,t0,p,1\nb,t0,p,4\nc,t1,p,16\nd,t2,q,2\ne,t3,q,8\n")
    study.write(
        "trial.py",
        """\
        def run(item, condition, trial):
            x = int(item["x"]) * condition["seed"]
            return {"score": x, "time": x, "one": 1}
        """,
    )
    design = UNTESTED.replace('arm = ["control", "example"]', "seed = [1, 3]")
    design += '[metrics]\ntime.scale = "log"\nrate = { corpus = "ratio", of = ["one", "score"] }\n'
    found = run(study, design + '[analysis]\nby = ["set"]\nweight = "size"\n')
    assert cells(found)[1, "p"]["mean"] == pytest.approx(7)  # 9.25 with equal weights
    assert cells(found, "time")[1, "p"]["mean"] == pytest.approx(4)
    assert cells(found, "rate")[1, "p"]["mean"] == pytest.approx(3 / 21)
    study.edit("design.toml", 'weight = "size"', 'unit = "seed"')
    study.ledger("amend", "design.toml", "--reason", "Seeds")
    found = study.analysis()
    assert found["by"] == ["set"]
    mean = cells(found, "time")["q",]
    assert (mean["mean"], mean["clusters"]) == (pytest.approx(4 * math.sqrt(3)), 2)
    assert "Means over the levels of seed" in study.ledger("analyze", "pilot").out


def test_a_frozen_column_stays_public_and_changes_no_hypothesis(study):
    design = DESIGN.replace("seed = 7", 'seed = 7\nwithheld = ["items.csv"]')
    run(study, design)
    assert "--by base" in study.ledger("analyze", "pilot", "--by", "base", status=1).err
    study.write("design.toml", design + '[analysis]\nby = ["base"]\n')
    study.ledger("amend", "design.toml", "--reason", "A table")
    found = study.analysis()
    assert len(found["means_by"]) == 6
    assert [result["confirmatory"] for result in found["hypotheses"]] == [True]
    study.ledger("verify")


def test_trials_with_no_value_are_counted_under_the_table(study):
    study.ledger("freeze", "design.toml")
    text = " ".join(study.ledger("analyze", "pilot", "--by", "base").out.split())
    assert "Left out for want of a value: 32 planned trials." in text


def test_a_name_that_is_unknown_or_makes_too_many_groups_is_refused(study):
    study.write("items.csv", "id,topic\n" + "".join(f"q{n},t{n}\n" for n in range(1001)))
    study.ledger("freeze", "design.toml")
    for name, message in [("amr", "did you mean 'arm'"), ("topic", "2,002 groups")]:
        assert message in study.ledger("analyze", "pilot", "--by", name, status=2).err
        study.write("other.toml", DESIGN + f'[analysis]\nby = ["{name}"]\n')
        refused = study.ledger("check", "other.toml", status=2).err
        assert "analysis.by" in refused
        assert message in refused
