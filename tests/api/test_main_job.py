"""From design to audited result, through the command line."""

import shutil

import pytest


def test_a_design_is_frozen_run_and_decided(finished):
    analysis = finished.analysis()
    assert analysis["trials"].items() >= {"planned": 32, "completed": 32, "missing": 0}.items()
    (result,) = analysis["hypotheses"]
    # Clusters gain 1.5 and 3.5 in turn, all in one direction.
    assert (result["estimate"], result["p"], result["clusters"]) == (2.5, 2 / 2**8, 8)
    assert result["decision"] == "supported"
    assert (result["confirmatory"], result["evidence"]) == (True, "recorded")


@pytest.mark.parametrize("damage", ["edit", "delete"])
def test_working_files_do_not_matter_after_the_freeze(study, tmp_path, damage):
    study.ledger("freeze", "design.toml")
    for name in "design.toml", "plan.md", "items.csv", "trial.py":
        (study / name).unlink() if damage == "delete" else study.write(name, "raise SystemExit")
    shutil.rmtree(study / "frozen")
    study.ledger("run", "pilot")
    assert study.analysis()["hypotheses"][0]["estimate"] == 2.5
    study.ledger("replay", "pilot")


def test_one_changed_byte_fails_verify_and_analyze(finished):
    seq = finished.events("ledger.trial.finished")[3].seq
    with finished.database() as db:
        db.execute("UPDATE events SET body = replace(body, 'score', 'scorf') WHERE seq = ?", [seq])
    verified = finished.ledger("verify", "--json", status=1).json
    assert (verified["ok"], verified["problems"][0]["seq"]) == (False, seq)
    refused = finished.ledger("analyze", "pilot", status=1)
    assert refused.out == ""
    assert f"event {seq}" in refused.err
