"""The prompt protocol, against a scripted server."""

import dataclasses

import pytest
from msgspec.structs import replace

import ledger
from ledger.runners.engine.journal import LogJournal
from ledger.stages.events.calls import ModelReplied, ModelRequested
from ledger.stages.events.records import TrialFinished
from tests.model_server import openai_reply


def test_a_prompt_stage_runs_verifies_and_replays_with_no_server(prompted, server):
    assert prompted.ledger("check", "design.toml", "--json").json["calls"] == 32
    assert server.seen == []
    prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot")
    assert len(server.seen) == 32
    server.stop()
    analysis = prompted.analysis()
    assert (analysis["hypotheses"][0]["estimate"], analysis["models"][0]["input_tokens"]) == (
        1,
        320,
    )
    assert prompted.ledger("replay", "pilot", "--json").json["trials"] == 32


def run(study, status=0):
    study.write("items.csv", "id,topic,n,target\na,s,1,2\nb,t,2,4\n")
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", status=status)
    return outcomes(study)


def outcomes(study):
    """Causes of failure, or else metrics, by item and arm."""
    started = {e.data["trial"]: e.data for e in study.events("ledger.trial.started")}
    return {
        (start["item"], start["condition"]["arm"]): e.data.get("cause") or e.data["metrics"]
        for e in study.events("ledger.trial.finished")
        for start in [started[e.data["trial"]]]
    }


def test_empty_refused_and_truncated_replies_are_recorded_as_such(prompted, server):
    replies = {
        "Double 1": openai_reply(" \n"),
        "Double 2": openai_reply("4", refusal="I cannot"),
        "Twice 21 is 42. Double 1": openai_reply("2", "length"),
        "Twice 21 is 42. Double 2": openai_reply("4"),
    }
    server.script = lambda seen: replies[seen.prompt]
    kinds = "empty", "refused", "truncated"
    found = {key: (m["score"], *filter(m.get, kinds)) for key, m in run(prompted).items()}
    assert found == {
        ("a", "control"): (0, "empty"),
        ("b", "control"): (0, "refused"),
        ("a", "example"): (1, "truncated"),
        ("b", "example"): (1,),
    }
    assert prompted.analysis()["models"][0]["replies"] == dict.fromkeys([*kinds, "stop"], 1)


def test_the_metric_seconds_is_the_recorded_latency(prompted):
    found = sorted(metrics["seconds"] for metrics in run(prompted).values())
    assert found == sorted(e.data["ms"] / 1000 for e in prompted.events(ModelReplied.TYPE))


def test_a_judge_is_blind_to_the_arm_and_no_score_is_guessed(prompted, server):
    prompted.write("rubric.j2", "Is it {{ item.target }}?")
    prompted.edit("design.toml", '"exact"', '"judge"\njudge = "big"\nrubric = "rubric.j2"')
    judge = f'[models.big]\napi = "anthropic"\nname = "big"\nbase_url = "{server.url}"\n'
    prompted.edit("design.toml", "[[hypotheses]]", judge + "[[hypotheses]]")
    grades = {'"?"': '{"score": 0}', '"2"': '{"score": 0.5}', '"4"': "Quite good"}
    small = server.script
    server.script = lambda seen: (
        grades[seen.prompt.split()[-1]] if seen.body["model"] == "big" else small(seen)
    )
    found = run(prompted, status=None)
    assert (found["a", "control"]["score"], found["a", "example"]["score"]) == (0, 0.5)
    assert found["b", "example"] == "judge"
    asked = [seen.prompt for seen in server.seen if seen.body["model"] == "big"]
    assert (len(asked), [text for text in asked if "Twice" in text]) == (4, [])
    prompted.ledger("verify")
    prompted.ledger("replay", "pilot")


def test_a_new_scorer_of_ones_own_takes_the_recorded_replies(prompted, server):
    run(prompted)
    prompted.write("own.py", "def score(reply, item, condition, trial):\n    return int(reply)\n")
    prompted.edit("design.toml", '"exact"', '"own.py:score"')
    prompted.ledger("amend", "design.toml", "--reason", "another scorer")
    prompted.ledger("run", "pilot", status=None)
    found = outcomes(prompted)
    assert (found["b", "example"]["score"], found["b", "control"]) == (4, "raised")
    assert len(server.seen) == 4


@pytest.mark.parametrize(
    ("template", "message"),
    [
        ("Hi\n{{ item.nn }}", "prompt.j2, line 2, for item 'q0': there is no 'nn'"),
        ("{% if %}", "prompt.j2, line 1"),
        ("{{ '' }}", "empty prompt"),
        ("{{ none }}", "null"),
        ("{{ item.values }}", "would print a method"),
        ("{{ item | map('upper') }}", "add `| join`"),
        ("{{ [1, 2] | random }}", "random"),
        ("{{ item.n.__class__ }}", "unsafe"),
        ("{% include 'gone.j2' %}", "gone.j2"),
    ],
)
def test_a_faulty_template_is_refused_at_the_freeze(prompted, template, message):
    prompted.write("prompt.j2", template)
    assert message in prompted.ledger("freeze", "design.toml", status=2).err


def test_sealed_items_stay_out_of_prompts_and_replies_in_the_log(prompted, server):
    prompted.write("items.csv", "id,topic,n,target\na,s,7654321,15308642\nb,t,2,4\n")
    prompted.edit("design.toml", "seed = 7", 'seed = 7\nwithheld = ["items.csv"]')
    prompted.ledger("freeze", "design.toml")
    prompted.ledger("run", "pilot")
    assert "Double 7654321" in [seen.prompt for seen in server.seen]
    with ledger.open(prompted.folder) as log:
        verified = log.verify()
        stored = b"".join(verified.blob(ref) for e in verified.events() for ref in e.blobs.values())
    assert (b"7654321" in stored, b"15308642" in stored) == (False, False)
    assert prompted.analysis()["hypotheses"][0]["estimate"] == 1
    assert "sealed" in prompted.ledger("verify").out
    prompted.ledger("replay", "pilot")
    prompted.ledger("reveal", "pilot")
    assert "rest on content that is sealed" not in prompted.ledger("verify").out


def changed(entry, **fields):
    return [dataclasses.replace(entry, record=replace(entry.record, **fields))]


# What a dishonest runner writes in place of each event of a kind, and what the problem says.
FORGERIES = [
    (TrialFinished, lambda e: changed(e, metrics=e.record.metrics | {"score": 1}), "not follow"),
    (TrialFinished, lambda e: changed(e, status="failed", cause="model", metrics={}), "not follow"),
    (TrialFinished, lambda e: [dataclasses.replace(e, uses=[])], "passes over"),
    (ModelRequested, lambda e: [], "answers no request"),
    (ModelRequested, lambda e: changed(e, model="big"), "may not call"),
    (ModelRequested, lambda e: changed(e, trial="0" * 32), "not under way"),
    (ModelReplied, lambda e: changed(e, input_tokens=1), "misdescribes"),
    (ModelReplied, lambda e: changed(e, answered_by="big"), "misdescribes"),
    (ModelReplied, lambda e: [dataclasses.replace(e, blobs={})], "is no reply"),
]


@pytest.mark.parametrize(("kind", "forge", "message"), FORGERIES)
def test_a_signed_forgery_fails_verification(prompted, monkeypatch, kind, forge, message):
    keep = LogJournal._keep

    def dishonest(journal, entry, durable):
        for written in forge(entry) if isinstance(entry.record, kind) else [entry]:
            keep(journal, written, durable)

    monkeypatch.setattr(LogJournal, "_keep", dishonest)
    run(prompted, status=None)
    assert message in prompted.ledger("verify", "--json", status=1).json["problems"][0]["message"]
