"""A stage that looks at its results four times, and stops once they are enough."""

from unittest import mock

import pytest
from msgspec.structs import replace

import ledger
from ledger.audit.verdicts import looks
from ledger.events import Draft
from ledger.stages.events.records import StageLooked, TrialStarted
from tests.audit.test_contrasts import ARMS, import_results, write_design

STOP = "[analysis]\nstop_early = true\n"
LOOKED = "ledger.stage.looked"


def prepare(study, count, gain=1, extra=""):
    rows = "".join(f"q{n},t{n},{n % 3},{gain}\n" for n in range(count))
    study.write("items.csv", f"id,topic,base,gain\n{rows}")
    study.write("design.toml", (study / "design.toml").read_text() + extra + STOP)
    study.ledger("freeze", "design.toml")


# With n equal gains p is 2 / 2**n. The looks need p below 0.0025, 0.005, 0.0075 and 0.035.
@pytest.mark.parametrize(
    ("count", "look", "clusters", "alpha"),
    [(40, 1, 10, 0.0025), (36, 2, 18, 0.005), (13, 3, 10, 0.0075), (10, 4, 10, 0.035)],
)
def test_it_stops_at_the_first_look_that_is_enough(study, count, look, clusters, alpha):
    prepare(study, count)
    study.ledger("run", "pilot")
    analysis = study.analysis()
    (found,), trials = analysis["hypotheses"], analysis["trials"]
    assert (found["look"], found["clusters"], found["alpha"]) == (look, clusters, alpha)
    assert (found["decision"], found["confirmatory"]) == ("supported", True)
    counts = [trials[key] for key in ("completed", "missing", "not_needed")]
    assert counts == [2 * clusters, 0, 2 * (count - clusters)]
    assert any("leans high" in caveat for caveat in analysis["caveats"]) == (look < 4)
    assert [event.data["number"] for event in study.events(LOOKED)] == list(range(1, look + 1))
    size = len(study.events())
    study.ledger("run", "pilot")
    assert len(study.events()) == size
    assert study.ledger("verify", "--json").json["complete"]


def test_the_last_look_has_only_its_share_of_alpha(study):
    prepare(study, 6, extra="[families.primary]\nalpha = 0.04\n")
    study.ledger("run", "pilot")
    (found,) = study.analysis()["hypotheses"]
    assert (found["p"], found["alpha"], found["decision"]) == (1 / 32, 0.028, "not_supported")


def test_it_goes_on_while_any_confirmatory_hypothesis_is_open(study):
    text = (study / "design.toml").read_text()
    second = text[text.index("[[hypotheses]]") :].replace("H1", "H2").replace("greater", "less")
    prepare(study, 48, extra=second)
    study.ledger("run", "pilot")
    assert [(e.data["supported"], e.data["stop"]) for e in study.events(LOOKED)] == [
        (["H1"], False)
    ] * 4


def test_a_side_condition_gets_the_looks_share_of_alpha_too(study):
    # With no flaw in n clusters, "at most 0.4" has a p of 2 * 0.6**n.
    side = 'side_conditions = [{ metric = "flaw", of = "control", at_most = 0.4 }]\n'
    study.edit("trial.py", "return {", 'return {"flaw": 0, ')
    prepare(study, 40, extra=side + "[metrics.flaw]\nrange = [0, 1]\n")
    study.ledger("run", "pilot")
    assert 0.0025 < 2 * 0.6**10 < 0.05
    assert study.analysis()["hypotheses"][0]["look"] == 2


def test_going_on_after_a_stop_keeps_the_first_verdict(study):
    prepare(study, 40)
    study.ledger("run", "pilot")
    study.edit("design.toml", STOP, "")
    study.ledger("amend", "design.toml", "--reason", "all of the items after all")
    study.ledger("run", "pilot")
    found = {h["id"]: (h["clusters"], h["confirmatory"]) for h in study.analysis()["hypotheses"]}
    assert found == {"H1": (40, False), "H1@1": (10, True)}


def test_results_that_are_already_in_the_log_are_never_passed_over(study):
    write_design(study, 40, ARMS + 'direction = "greater"', STOP)
    study.ledger("freeze", "design.toml")
    import_results(study, lambda n, row: int(row["arm"] == "b"))
    (found,) = study.analysis()["hypotheses"]
    assert (found["look"], found["clusters"], len(study.events(LOOKED))) == (4, 40, 4)


def test_a_stop_that_the_trials_do_not_bear_out_fails_verification(study):
    prepare(study, 40, gain=0)
    honest = looks.due_look

    def forged(history, stage):
        return (look := honest(history, stage)) and replace(look, supported=["H1"], stop=True)

    with mock.patch.object(looks, "due_look", forged):
        study.ledger("run", "pilot")
    (problem,) = study.ledger("verify", "--json", status=1).json["problems"]
    assert "Look 1, at 10 of its units, supports no hypothesis" in problem["message"]


@pytest.mark.parametrize("words", ["look 2, which is not due", "after the stage stopped early"])
def test_nothing_follows_a_stop(study, words):
    prepare(study, 40)
    study.ledger("run", "pilot")
    with ledger.Study(study.folder) as opened:
        stage = opened.log.history().stage("pilot")
        trial = stage.frozen.trials[min(stage.not_needed)]
        start = TrialStarted("pilot", trial.id, trial.item.id, trial.condition, trial.repeat)
        record = StageLooked("pilot", 2, 20, [], False) if "look" in words else start
        opened.log.writer.append(Draft.of(record))
    assert words in study.ledger("verify", "--json", status=1).json["problems"][0]["message"]


def test_a_later_stage_that_runs_the_spared_trials_takes_nothing_from_a_stop(study):
    prepare(study, 40)
    study.ledger("run", "pilot")
    study.edit("design.toml", STOP, "")
    study.edit("design.toml", '"pilot"', '"again"\nreplication_of = "pilot"')
    study.ledger("freeze", "design.toml")
    study.ledger("run", "again")
    assert study.analysis()["hypotheses"][0]["not_confirmatory_because"] == []


def test_a_freeze_says_that_its_baseline_stopped_early(study):
    prepare(study, 40)
    study.ledger("run", "pilot")
    study.edit("design.toml", '"pilot"', '"main"')
    study.edit("design.toml", '{ arm = "control" }', '{ stage = "pilot", arm = "control" }')
    assert "stage pilot stopped early" in study.ledger("freeze", "design.toml").err
