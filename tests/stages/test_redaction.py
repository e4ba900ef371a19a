"""Removing a leaked secret, and what the study can still do afterwards."""

import contextlib

import pytest

import ledger
from tests.repair_study import TASK, prepare
from tests.stages.test_sealing import ITEMS, MARKER, holding, stored

LEAKY = """\
import pathlib
def run(item, condition, trial):
    secret = pathlib.Path({!r}).read_text("utf-8")
    print("x" * 9000, secret)
    return {{"score": int(condition["arm"] == "example"), "note": secret}}
"""


def redact(study, *target, status=0):
    target = target or ("--containing", study.write("secret", MARKER + "\n"))
    return study.ledger("redact", *target, "--reason", "It leaked", "--json", status=status)


@pytest.mark.parametrize("secret", [MARKER, f'"é\\\n{MARKER}'], ids=["plain", "escaped"])
def test_a_printed_secret_leaves_the_file_and_the_wal(study, secret):
    path = study.write("secret", secret.encode())
    study.write("items.csv", ITEMS)
    study.write("trial.py", LEAKY.format(str(path)))
    with contextlib.closing(ledger.open(study.folder)) as reader:  # so that the WAL stays
        reader.verify()
        with reader.store.snapshot():
            reader.store.size()
            study.ledger("freeze", "design.toml")
            study.ledger("run", "pilot")
            before = study.analysis()["hypotheses"]
            assert str(study / "ledger.db-wal") in holding(stored(study))
        result = redact(study, "--containing", path).json
        assert holding(stored(study)) == []
    assert sorted(place.split()[-1] for place in result["places"]) == ["details", "output"]
    assert study.events()[result["event"]].data["reason"] == "It leaked"
    for place in ".", "study.ledger":
        assert "What 2 redacted blobs held" in study.ledger("-C", place, "verify").out
        (after,) = study.ledger("-C", place, "analyze", "pilot", "--json").json["hypotheses"]
        assert after["caveat_details"].pop()["code"] == "redacted"
        assert [after] == before
    study.ledger("replay", "pilot")
    assert redact(study, "--containing", path).json["event"] is None


@pytest.mark.parametrize("name", ["plan.md", "design.toml", "trial.py", "items.csv"])
def test_a_secret_in_a_frozen_file_is_removed_and_the_results_stand(study, name):
    study.write("items.csv", "id,topic,base,gain,note\nq0,t0,0,1,\nq1,t1,0,3,")
    study.write(name, (study / name).read_text() + f"# {MARKER}\n")
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    copied = name in ("plan.md", "design.toml")
    assert redact(study).json["removed_files"] == [f"frozen/pilot/{name}"] * copied
    study.ledger("freeze", "design.toml", status=None)  # must not bring it back
    assert holding(stored(study)) == []
    assert study.analysis()["hypotheses"][0]["estimate"] == 2
    replayed = study.ledger("replay", "pilot", status=0 if copied else 1)
    assert copied or "redacted by event" in replayed.err


def test_a_copy_that_an_interrupted_redaction_left_is_removed_by_the_next(study):
    study.write("plan.md", MARKER)
    study.ledger("freeze", "design.toml")
    redact(study)
    study.write("frozen/pilot/plan.md", MARKER)
    assert redact(study).json["removed_files"] == ["frozen/pilot/plan.md"]


def test_a_sealed_secret_does_not_come_out_with_the_reveal(study):
    study.edit("design.toml", "seed = 7", 'seed = 7\nwithheld = ["extra.txt"]')
    study.write("items.csv", "id,topic,base,gain\nq0,t0,0,1\nq1,t1,0,3")
    study.write("extra.txt", MARKER)
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    assert redact(study).json["places"] == ["event 1's file:extra.txt"]
    study.ledger("reveal", "pilot")
    assert MARKER not in study.ledger("log", 1).out


def test_redacted_evidence_of_a_repair_is_listed_as_not_established(study, runtimes):
    prepare(study, {"size": TASK}).ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    public = next(e for e in study.events("ledger.execution") if ":" not in e.blobs["observation"])
    redact(study, f"{public.seq}:observation")
    doubts = study.ledger("verify").out
    assert "rest on content that is redacted" in doubts
    assert "6 verdicts rest on content that is sealed" in doubts
    assert study.analysis()["trials"]["completed"] == 2


def test_what_cannot_be_removed_is_said(study):
    study.ledger("freeze", "design.toml")
    for target, message in [
        ("0", "has no blobs"),
        ("1", "as 1:NAME"),
        ("9", "no event 9"),
        ("1:manifest", "cannot be redacted"),
        ("1:spec", "cannot be redacted"),
        ("f" * 64, "no blob"),
    ]:
        assert message in redact(study, target, status=2).err
    with ledger.open(study.folder) as log:
        log.append("lab.note", {"text": MARKER})
    assert "hashed bytes of event 2" in redact(study, status=1).err
    quoted = study.ledger("redact", "--containing", "secret", "--reason", MARKER, status=2)
    assert "the reason holds the text" in quoted.err
    assert study.events("ledger.redacted") == []


def test_trials_of_a_redacted_task_fail_and_are_accounted_for(study, runtimes):
    prepare(study, {"size": TASK}).ledger("freeze", "design.toml")
    study.ledger("redact", "1:file:tasks/size.toml", "--reason", "It leaked")
    study.ledger("run", "pilot")
    trials = study.analysis()["trials"]
    assert trials["causes"] == {"redacted": trials["planned"]}


def test_an_analysis_says_that_content_was_redacted(finished):
    finished.ledger("redact", "1:file:plan.md", "--reason", "It named a patient.")
    assert "cannot be checked: It named a patient." in finished.analysis()["caveats"][0]
