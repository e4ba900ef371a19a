"""`verify` ends by saying what it checked, what it did not, and whether trials are missing."""

import json
from unittest import mock

import ledger
from ledger.events import Draft
from ledger.stages.events.gate import WriterReplied
from ledger.stages.events.stage import Stage
from tests.study import ROOT

INVENTED = "The key's holder could have invented"


def summary(study, *options, status=0):
    """Return the JSON result, once the terminal and Python are seen to give the same."""
    result = study.ledger("verify", "--json", *options, status=status).json
    printed = " ".join(study.ledger("verify", *options, status=status).out.split())
    assert printed.endswith("Summary - " + " - ".join(result["summary"]))
    if not options:
        with ledger.Study(study.folder) as opened:
            assert opened.verify().to_dict() == result
    return result


def test_a_finished_study_is_complete_and_has_no_replies_to_doubt(finished):
    result = summary(finished)
    assert (result["complete"], result["missing"]) == (True, {"pilot": 0})
    checked, unchecked, complete = result["summary"]
    assert "recomputed" not in checked
    assert unchecked.startswith("Not checked: 32 outcomes that could not be recomputed; whose key")
    assert complete == "Complete: no planned trial is missing from 1 stage."
    assert "invent" not in str(result)


def test_missing_trials_are_counted_by_stage_and_the_study_still_verifies(external):
    external.ledger("freeze", "design.toml")
    external.write("r.csv", "id,arm,score,error\nq0,control,1,\nq1,control,,boom\n")
    external.ledger("import", "pilot", "r.csv")
    external.edit("design.toml", 'stage = "pilot"', 'stage = "main"')
    external.ledger("freeze", "design.toml")
    result = summary(external)
    assert (result["ok"], result["complete"]) == (True, False)
    assert result["missing"] == {"pilot": 30, "main": 32}
    assert result["summary"][1].endswith(f"{INVENTED} the 2 imported results.")
    assert result["summary"][2:] == [
        "Not complete: stage pilot is missing 30 of 32 planned trials.",
        "Not complete: stage main is missing 32 of 32 planned trials.",
    ]


def test_recorded_replies_could_have_been_invented_even_when_scores_are_recomputed(prompted):
    prompted.ledger("freeze", "design.toml")
    assert "invent" not in str(summary(prompted))
    prompted.ledger("run", "pilot")
    result = summary(prompted)
    assert "32 outcomes recomputed" in result["summary"][0]
    assert result["summary"][1].endswith(f"{INVENTED} the 32 recorded model replies.")
    assert any("invent the 32 recorded model" in line for line in result["not_established"])


def test_the_manual_shows_the_summary_of_a_half_run_study(prompted):
    prompted.edit("design.toml", "[[hypotheses]]", "[budget]\ncalls = 16\n[[hypotheses]]")
    prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot", status=1)
    ending = prompted.ledger("verify").out.partition("Summary")[2]
    assert f"```text\nSummary{ending}```" in (ROOT / "docs/how-to/sharing.md").read_text()


def test_a_models_reply_to_the_gate_could_have_been_invented(study):
    with ledger.open(study.folder) as log:
        log.writer.append(Draft.of(WriterReplied(None, "scripted", "stop", 1, 1)))
    assert summary(study)["summary"][1].endswith(f"{INVENTED} the 1 recorded model reply.")


def test_an_observed_run_could_have_been_invented(study):
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Done"}]
    study.write("run.json", json.dumps({"messages": messages}))
    study.ledger("classify", "run.json", "--record")
    assert summary(study)["summary"][1].endswith(f"{INVENTED} the 1 observed run.")


def test_failed_trials_are_not_missing_and_are_mentioned(study):
    study.write("items.csv", "id,topic\na,s\nb,t\n")  # the function needs further columns
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", status=None)
    result = summary(study)
    assert result["complete"] is True
    assert result["summary"][-1].endswith("from 1 stage, and 4 trials failed.")


def test_an_amendment_that_adds_trials_makes_the_study_incomplete(finished):
    finished.edit("design.toml", "repeats = 1", "repeats = 2")
    finished.ledger("amend", "design.toml", "--reason", "More repeats")
    assert summary(finished)["missing"] == {"pilot": 32}


def test_a_study_with_no_stage_is_not_complete(study):
    result = summary(study)
    assert (result["ok"], result["complete"], result["missing"]) == (True, False, {})
    assert result["summary"][-1] == "Not complete: no stage is frozen."


def test_a_plan_that_has_no_outcome_is_counted_without_being_listed(study):
    study.ledger("freeze", "design.toml")
    with mock.patch.object(Stage, "remaining", side_effect=AssertionError):
        assert summary(study)["missing"] == {"pilot": 32}


def test_a_key_and_a_checkpoint_count_for_as_much_as_they_cover(finished):
    key = finished.ledger("key", "show").out.strip()
    early = summary(finished, "--key", key, "--checkpoint", "frozen/pilot/checkpoint")["summary"]
    assert early[0].endswith("the key is the one that you gave; the log extends your checkpoint.")
    assert "whose key" not in early[1]
    assert "rewritten after your checkpoint" in early[1]
    finished.write("latest", finished.ledger("checkpoint").out)
    assert "rewritten" not in summary(finished, "--checkpoint", "latest")["summary"][1]


def test_a_log_that_fails_is_called_neither_complete_nor_incomplete(finished):
    with finished.database() as database:
        database.execute("DELETE FROM events WHERE seq = 5")
    result = summary(finished, status=1)
    assert (result["ok"], result["complete"], result["missing"]) == (False, None, None)
    assert "nothing is established" in result["summary"][0]
