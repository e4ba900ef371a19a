"""Every reported number leads to its trials, and follows from exactly those."""

import random
from collections import Counter
from statistics import fmean

import pytest

import ledger
from ledger.audit.agent.runs import runs_of
from ledger.audit.agent.summary import ModeSummary
from ledger.audit.analysis.exploration import ContrastQuery
from ledger.audit.analysis.provenance import of_trials
from ledger.audit.tables import TrialSelection
from tests.study import DESIGN, ROOT
from tests.tracing import (
    assert_clusters_give_the_estimate,
    assert_gates_recompute,
    opened,
    traced,
    trials_of,
    values,
)


def test_any_trials_are_selected_exactly_and_whole_axes_are_left_out(study):
    study.edit("design.toml", "repeats = 1", "repeats = 3")
    study.edit("design.toml", "[protocol]", "heat = [0, 0.5, 1.0]\n[protocol]")
    study.ledger("freeze", "design.toml")
    with opened(study.folder) as verified:
        history, stage = verified.history, verified.history.stage("pilot")
    plan, draw = stage.frozen.trials, random.Random(1)
    for size in range(0, len(plan) + 1, 9):
        chosen = draw.sample(sorted(plan), size)
        found = trials_of(history, stage, of_trials(stage, chosen))
        assert sorted(trial.id for _, trial in found) == sorted(chosen)
    assert of_trials(stage, plan) == [TrialSelection("pilot")]
    warm = [name for name, trial in plan.items() if trial.condition["heat"]]
    assert of_trials(stage, warm) == [TrialSelection("pilot", {"heat": ["0.5", "1"]})]
    with pytest.raises(ledger.InputError, match="no version with the manifest"):
        trials_of(history, stage, [TrialSelection(manifest="other")])


def test_the_general_tables_recompute(prompted):
    prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot")
    question = ContrastQuery("score", {"arm": "example"}, {"arm": "control"}, {"n": ["1", "2"]})
    with opened(prompted.folder) as study:
        tables = traced(study, "pilot", question)
        assert_clusters_give_the_estimate(study, "pilot", question)
    assert {name: [len(row["trials"]) for row in tables[name]] for name in tables} == {
        "hypotheses": [32],
        "exploratory": [4],
        "means": [16] * len(tables["means"]),
        "trials": [16, 16, 32],
        "models": [32],
        "arms": [32, 4],
    }
    scores = [row for row in tables["means"] if row["Metric"] == "score"]
    assert [fmean(values(row["trials"], "score")) for row in scores] == [0, 1]


def test_a_replaced_hypothesis_and_a_baseline_keep_the_trials_of_their_version(finished):
    later = DESIGN.replace('"pilot"', '"main"').replace(
        "control = { ", 'control = { stage = "pilot", '
    )
    finished.write("main.toml", later + 'where = { topic = ["t0", "t1"] }\n')
    finished.ledger("freeze", "main.toml")
    finished.ledger("run", "main", "--workers", 1)
    finished.edit("trial.py", 'int(item["base"])', "100")
    finished.ledger("amend", "design.toml", "--reason", "Another base")
    finished.ledger("run", "pilot", "--workers", 1)
    with opened(finished.folder) as study:
        new, old = traced(study, "pilot")["hypotheses"]
        (main,) = traced(study, "main")["hypotheses"]
        for name in "pilot", "main":
            assert_clusters_give_the_estimate(study, name)
    assert min(values(new["trials"], "score")) == 100
    assert max(values(old["trials"] + main["trials"], "score")) < 100
    assert Counter(stage.name for stage, _ in main["trials"]) == {"main": 4, "pilot": 4}


def test_the_recorded_agents_recompute():
    with opened(ROOT / "frozen" / "agents" / "agents.ledger") as study:
        tables = traced(study, "agents")
        unstaged = ModeSummary(runs_of(study.history.stage("agents"))).tables()
    assert [table.provenance for table in unstaged] == [[]] * 4
    for row in tables["modes_by_model"] + tables["modes_by_tier"] + tables["runs"]:
        assert row["Runs"] == len(row["trials"])
        assert row["Solved"] == sum(values(row["trials"], "solved"))
    for row in tables["modes"]:
        assert row["Assessed"] == len(row["trials"])
        assert (row["Hit"] or 0) == sum(values(row["trials"], row["Mode"][:3]))


def test_the_recorded_slice_recomputes():
    with opened(ROOT / "frozen" / "migration-slice" / "migration-slice.ledger") as study:
        stages = {name: traced(study, name) for name in study.history.stages}
    assert_gates_recompute(stages["inputs"]["gates"] + stages["inputs"]["written_gates"])
    for row in stages["repairs"]["repairs"]:
        assert row["Attempts"] == len(row["trials"])
