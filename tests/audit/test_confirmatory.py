"""The log, not the author, says which hypotheses are confirmatory."""

import pytest

from tests.study import DESIGN, ITEMS

P = 2 / 2**8  # eight clusters, all one way
ARMS = '["control", "example"]'
H1 = DESIGN[DESIGN.index("[[hypotheses]]") :]
LAST = 'direction = "greater"\n'
UNRUN = H1.replace("H1", "H2").replace("example", "d").replace('"control"', '"c"')


def amend(study, *edits, file="design.toml"):
    for old, new in edits:
        study.edit(file, old, new)
    return study.ledger("amend", "design.toml", "--reason", "Second thoughts")


def results(study, stage="pilot"):
    return {result["id"]: result for result in study.analysis(stage)["hypotheses"]}


def standing(study, stage="pilot"):
    return {name: result["confirmatory"] for name, result in results(study, stage).items()}


def second_stage(study, *edits):
    study.write("main.toml", DESIGN.replace('"pilot"', '"main"'))
    for old, new in edits:
        study.edit("main.toml", old, new)
    study.ledger("freeze", "main.toml")


def after(text):
    return "design.toml", LAST, LAST + text


@pytest.mark.parametrize(
    ("file", "old", "new", "named", "kept"),
    [
        ("items.csv", "q0,", "q99,t99,0,1\nq0,", "items", 32),
        ("items.csv", "q0,t0,0,1\n", "", "items", 30),
        ("trial.py", "return", "assert item['id'] != 'q0'\n    return", "trial inputs", 0),
        ("design.toml", '"greater"', '"different"', "test", 32),
        ("design.toml", '"primary"', '"other"', "test", 32),
        ("design.toml", 'cluster = "topic"', "", "clusters", 32),
        ("design.toml", "seed = 7", "seed = 8", "seed", 0),
        ("design.toml", "repeats = 1", "repeats = 2", "repeats", 32),
        (*after('where = { base = "1" }'), "items", 32),
        (*after("[families.primary]\nalpha = 0.1"), "family", 32),
        (*after('[analysis]\nfailed = "drop"'), "failure rule", 32),
        (*after('[analysis]\ninterval = "bootstrap"'), "interval", 32),
        (*after('[[analysis.exclude]]\nreason = "Odd"\nwhere = { id = "q0" }'), "exclusions", 32),
    ],
)
def test_a_change_after_a_look_is_late_and_the_first_version_stands(
    finished, file, old, new, named, kept
):
    assert "H1 is not confirmatory" in amend(finished, (old, new), file=file).out
    analysis = finished.analysis()
    late, first = analysis["hypotheses"]
    assert (late["id"], late["confirmatory"]) == ("H1", False)
    assert named in late["not_confirmatory_because"][0]
    assert (first["id"], first["confirmatory"], first["superseded"]) == ("H1@1", True, True)
    assert (first["estimate"], first["p_adjusted"], first["alpha"]) == (2.5, P, 0.05)
    (amendment,) = analysis["amendments"]
    assert (amendment["timing"], amendment["kept"]) == ("after the results", kept)
    assert amendment["superseded"] == analysis["trials"]["superseded"] == 32 - kept


def test_harmless_amendments_keep_every_trial_and_verify(finished):
    amend(finished, ("Does a", "Will a"), (LAST, LAST + 'statement = "It helps."\n'))
    amend(finished, ("expect", "hope for"), file="plan.md")
    amend(finished, (ARMS, '["other", "example", "control"]'))
    amend(finished, (LAST, LAST + "side_conditions = []\n"))
    finished.ledger("run", "pilot")
    assert standing(finished) == {"H1": True}
    assert len(finished.events("ledger.trial.started")) == 48
    finished.ledger("verify", "--checkpoint", "frozen/pilot/amendment-4/checkpoint")
    finished.edit("frozen/pilot/amendment-2/plan.md", "hope for", "expect")
    assert "amendment-2" in str(finished.ledger("verify", "--json", status=1).json["problems"])


def test_rules_that_do_not_touch_a_hypothesis_leave_it_confirmatory(study):
    rules = 'where = { base = ["0", "1"] }\n[analysis]\nfailed = { score = 0 }\n'
    rules += '[[analysis.exclude]]\nreason = "Od"\nwhere = { id = "q0" }\n'
    study.write("design.toml", DESIGN + rules)
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    amend(study, ('"Od"', '"Odd"'), ("score = 0", "score = 0, cost = 9"), ('"q0"', '["q0", "q2"]'))
    assert standing(study) == {"H1": True}


def test_the_log_dates_changes_before_during_and_after_the_trials(prompted):
    def deviate():
        return prompted.ledger("deviate", "pilot", "--reason", "Noise", "--json").json["timing"]

    prompted.ledger("freeze", "design.toml")
    amend(prompted, ("seed = 7", "seed = 8"), (LAST, LAST + "[budget]\ncalls = 4\n"))
    timings = [deviate()]
    prompted.ledger("run", "pilot", status=1)
    amend(prompted, ("calls = 4", "calls = 99"))
    timings.append(deviate())
    prompted.ledger("run", "pilot")
    timings.append(deviate())
    assert standing(prompted) == {"H1": True}
    amend(prompted, ("Double", "Please double"), file="prompt.j2")
    assert standing(prompted) == {"H1": False, "H1@3": True}
    assert timings == ["before any trial", "during the trials", "after the results"]
    assert [one["timing"] for one in prompted.analysis()["amendments"]] == timings


def test_changing_the_model_part_way_leaves_the_first_version_incomplete(prompted):
    prompted.edit("design.toml", LAST, LAST + "[budget]\ncalls = 4\n")
    prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot", status=1)
    amend(prompted, ("calls = 4", "calls = 99"), ('"scripted"', '"larger"'))
    prompted.ledger("run", "pilot")
    found = [(r["decision"], r["confirmatory"]) for r in results(prompted).values()]
    assert found == [("supported", False), ("incomplete", True)]


def test_amending_back_does_not_undo_a_change(finished):
    amend(finished, ('"greater"', '"less"'))
    amend(finished, ('"less"', '"greater"'))
    assert standing(finished) == {"H1": False, "H1@1": True, "H1@2": False}
    assert [r["p_adjusted"] for r in results(finished).values()] == [2 * P, P, 2 * P]


@pytest.mark.parametrize("also", [("Does", "Will"), ("example", "shown"), ("= 7", "= 8")])
def test_a_new_name_does_not_make_a_hypothesis_new(finished, also):
    amend(finished, ("H1", "H2"), also)
    assert standing(finished) == {"H2": False, "H1": True}
    assert results(finished)["H1"]["p_adjusted"] == P


def test_dropping_a_hypothesis_and_bringing_it_back_on_other_trials_is_late(finished):
    amend(finished, (H1, ""), (ARMS, '["control", "example", "c", "d"]'))
    amend(finished, ('trial.py:run"\n', 'trial.py:run"\n' + UNRUN.replace("H2", "H1")))
    assert standing(finished) == {"H1": False, "H1@1": True}


def test_a_family_cannot_shrink_even_one_member_at_a_time(finished):
    amend(finished, (H1, H1 + UNRUN), (ARMS, '["control", "example", "c", "d"]'))
    assert standing(finished) == {"H1": True, "H2": True}
    amend(finished, (H1, ""))
    amend(finished, (UNRUN, ""))
    assert results(finished)["H1"]["p_adjusted"] == 2 * P


@pytest.mark.parametrize(
    "edit", [("Does", "Will"), ("= 7", "= 8"), ("repeats = 1", 'builds_on = ["pilot"]')]
)
def test_the_same_trials_under_a_new_name_are_not_confirmatory(finished, edit):
    second_stage(finished, edit)
    *others, reason = results(finished, "main")["H1"]["not_confirmatory_because"]
    assert reason == "it repeats trials of stage pilot"
    assert len(others) == ("builds_on" in edit[1])
    assert standing(finished) == {"H1": True}


def test_freezing_two_copies_and_running_the_second_first_spoils_both(study):
    study.ledger("freeze", "design.toml")
    second_stage(study)
    study.ledger("run", "main")
    study.ledger("run", "pilot")
    assert standing(study) == standing(study, "main") == {"H1": False}


def test_a_stage_is_not_spoilt_when_an_older_one_later_copies_its_items(finished):
    finished.write("fresh.csv", ITEMS.replace("q", "r"))
    second_stage(finished, ("items.csv", "fresh.csv"))
    finished.ledger("run", "main")
    amend(finished, ("items.csv", "fresh.csv"))
    finished.ledger("run", "pilot")
    assert standing(finished, "main") == {"H1": True}
    assert "stage main" in results(finished)["H1"]["not_confirmatory_because"][1]


def test_a_revealed_stage_can_be_amended_but_withholds_nothing_new(study):
    study.edit("design.toml", "seed = 7", 'seed = 7\nwithheld = ["items.csv"]')
    for words in ("freeze", "design.toml"), ("run", "pilot"), ("reveal", "pilot"):
        study.ledger(*words)
    amend(study, ("Does", "Will"))
    assert standing(study) == {"H1": True}
    study.write("items.csv", ITEMS + "q99,t99,0,1\n")
    assert "revealed" in study.ledger("amend", "design.toml", "--reason", "More", status=2).err
    study.ledger("verify")
