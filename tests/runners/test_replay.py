"""Replay does finished trials again, and names what differs."""

import pytest


def test_seeded_randomness_replays_and_nothing_is_appended(study):
    source = """
        import random, time
        def run(item, condition, trial):
            print(time.time())
            return {"score": random.random(), "own": trial.random.random(), "hash": hash("a") % 999}
    """
    study.write("trial.py", source)
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", "--workers", 1)
    assert len({e.data["metrics"]["score"] for e in study.events("ledger.trial.finished")}) == 32
    before = len(study.events())
    result = study.ledger("replay", "pilot", "--workers", 2, "--json").json
    assert (result["ok"], result["trials"], len(study.events())) == (True, 32, before)


@pytest.mark.parametrize(
    ("later", "expected"),
    [
        ("{'score': 2, 'text': 'a'}", ["metric score", "1", "2"]),
        ("{'score': 1, 'text': 'b'}", ["details", '{"text": "a"}', '{"text": "b"}']),
        ("1 / 0", ["outcome", "completed", "raised"]),
    ],
)
def test_a_divergence_names_its_event_and_both_values(study, monkeypatch, later, expected):
    source = f"""
        import os
        def run(item, condition, trial):
            return {later} if trial.id == os.environ.get("DRIFT") else dict(score=1, text="a")
    """
    study.write("trial.py", source)
    study.write("items.csv", "id,topic\na,x\nb,y\n")
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", "--workers", 1)
    event = study.events("ledger.trial.finished")[2]
    monkeypatch.setenv("DRIFT", event.data["trial"])
    (found,) = study.ledger("replay", "pilot", "--workers=1", "--json", status=1).json[
        "divergences"
    ]
    assert [found[key] for key in ("seq", "what", "recorded", "replayed")] == [event.seq, *expected]


def test_a_stage_that_never_ran_does_not_pass_for_replayed(study):
    study.ledger("freeze", "design.toml")
    assert "no finished trial" in study.ledger("replay", "pilot", status=1).err
