"""Scripted servers that answer as real providers do, met through the command line."""

import json
from contextlib import closing

import pytest

from ledger.runners.models import retries
from ledger.runners.models.client import Client
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.models.messages import Request
from ledger.stages.models.settings import Model
from tests import agent_study
from tests.model_server import Raw, event_stream, in_turn, openai_reply, responses_reply
from tests.runners.test_model_calls import blobs
from tests.scripted_streams import EVENTS, OUTPUT, SIGNATURE, chunk, stream
from tests.study import ROOT

CASES = (ROOT / "tests" / "fixtures" / "cases" / "providers.jsonl").read_text().splitlines()
DESIGN = """\
stage = "pilot"
{top}
[items]
file = "items.csv"

[protocol]
{protocol}

[models.m]
api = "{api}"
name = "scripted"
base_url = "{url}"
concurrency = 1
{settings}
"""
PROMPT = 'kind = "prompt"\ntemplate = "prompt.j2"\nscorer = "exact"'
PYTHON = 'kind = "python"\nfunction = "trial.py:run"'


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_BACKOFF", 0.001)


def design(study, url, api="openai", *, settings="", top="", protocol=PROMPT, items="a"):
    study.write("design.toml", DESIGN.format(**locals()))
    study.write("items.csv", "id,target\n" + "".join(f"{item},yes\n" for item in items))
    study.write("prompt.j2", "Say yes to {{ item.id }}")


def rows(study, *options):
    return study.ledger("trials", "pilot", "--json", *options).json["trials"]


def attempt(server, api, answer, prompt="?"):
    server.script = lambda seen: answer
    model = Model(api=api, name="m", base_url=server.url)
    with closing(Client("m", model, DIALECTS[api])) as client:
        return client.send(DIALECTS[api].encode(model, Request.asking(prompt)))


@pytest.mark.parametrize("case", list(map(json.loads, CASES)), ids=lambda case: case["id"])
def test_each_case_ends_as_it_should(study, server, case):
    *first, last = (Raw(reply["status"], reply["body"]) for reply in case["replies"])
    server.script = in_turn("yes", *first, then=lambda seen: last)
    design(study, server.url, case["api"], items="ab")
    study.ledger("freeze", "design.toml")
    run = study.ledger("run", "pilot", status=None)
    ended = sorted((row["status"], row.get("score") or 0) for row in rows(study))
    expected = {"score_1": ("completed", 1), "failed": ("failed", 0), "pending": ("missing", 0)}
    assert ended == [("completed", 1), expected[case["expected"]]]
    if case["expected"] == "pending":
        assert run.status == 1
        server.script = lambda seen: "yes"
        study.ledger("run", "pilot")
        assert [row["score"] for row in rows(study)] == [1, 1]


def error(status, headers=None, **fields):
    return Raw(status, {"error": fields}, headers or {})


OVERLOADED = {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}
FAILED = responses_reply([], "failed", error={"code": "invalid_prompt", "message": "No"})
FLAGGED = {"reasons": ["violence"], "flagged_input": "insufficient_quota"}
LIMIT = "You have reached your specified workspace API usage limits."
FAILURES = [
    ("openai", error(200, code=429), "rate limited", "wait"),
    ("openai", error(200, code=402), "out of credit", "stop"),
    ("openai", error(200, code=400), "rejected", "reject"),
    ("openai", error(200, message="?"), "server error", "retry"),
    ("openai", error(200, code=403, metadata=FLAGGED), "flagged", "reject"),
    ("openai", error(403, metadata={"patterns": ["ignore"]}), "flagged", "reject"),
    ("openai", error(403, message="Key limit exceeded"), "key refused", "stop"),
    ("openai", error(402, {"Retry-After": 2}), "rate limited", "wait"),
    ("openai", Raw(400, b'[{"error": {"message": "API key not valid."}}]'), "key refused", "stop"),
    ("openai", openai_reply("insufficient_quota", "abort"), "interrupted", "retry"),
    ("openai", openai_reply("y", "insufficient_system_resource"), "interrupted", "retry"),
    ("openai", event_stream(chunk(content="y"), "[DONE]"), "interrupted", "retry"),
    ("openai", event_stream(chunk("error") | {"error": {"code": 503}}), "overloaded", "wait"),
    ("azure", error(400, code="content_filter"), "rejected", "reject"),
    ("anthropic", error(400, message=LIMIT), "out of credit", "stop"),
    ("anthropic", event_stream(*EVENTS["anthropic"][:4], OVERLOADED), "overloaded", "wait"),
    ("responses", FAILED, "rejected", "reject"),
    (
        "responses",
        event_stream({"type": "response.failed", "response": FAILED}),
        "rejected",
        "reject",
    ),
    ("responses", event_stream({"type": "error", "code": "server_error"}), "server error", "retry"),
    ("ollama", stream("ollama", [EVENTS["ollama"][0], {"error": "lost"}]), "server error", "retry"),
]


@pytest.mark.parametrize(("api", "answer", "cause", "remedy"), FAILURES)
def test_a_failure_gets_its_cause_and_remedy(server, api, answer, cause, remedy):
    failure = attempt(server, api, answer)
    assert (failure.cause, failure.remedy) == (cause, remedy)


def test_an_error_late_in_a_stream_is_shown_and_the_whole_stream_is_kept(server):
    answer = event_stream(*EVENTS["anthropic"][:-2], OVERLOADED)
    failure = attempt(server, "anthropic", answer)
    assert ("Overloaded" in str(failure), failure.detail) == (True, answer.body)


def test_a_prompt_that_ollama_cut_gets_no_reply(server):
    usage = {"usage": {"prompt_tokens": 2050, "completion_tokens": 3}}
    answer = openai_reply("yes") | usage | {"system_fingerprint": "fp_ollama"}
    failure = attempt(server, "openai", answer, "word " * 3000)
    assert (failure.cause, failure.remedy) == ("prompt cut", "reject")
    assert "2,050 tokens of a prompt that has 3,000 words" in str(failure)
    assert attempt(server, "openai", answer, "word " * 2000)[1].text == "yes"
    assert attempt(server, "openai", openai_reply("yes") | usage, "word " * 3000)[1].text == "yes"


@pytest.mark.parametrize("api", DIALECTS)
def test_a_stream_is_recorded_as_it_came_and_one_that_ends_early_is_sent_again(study, server, api):
    short = stream(api, EVENTS[api][:2])
    server.script = in_turn(short, then=lambda seen: stream(api))
    design(study, server.url, api, settings="stream = true", protocol=PYTHON)
    code = """\
    def run(item, condition, trial):
        reply = trial.ask("Say yes")
        return {"score": (reply.text, reply.reasoning) == ("yes", "Hm.")}
    """
    study.write("trial.py", code)
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    assert [seen.body["stream"] for seen in server.seen] == [True, True]
    assert [e.data["cause"] for e in study.events("ledger.model.failed")] == ["interrupted"]
    assert blobs(study, "ledger.model.failed", "error") == [short.body]
    assert blobs(study, "ledger.model.replied", "reply") == [stream(api).body]
    assert [(row["score"], row["prompt"]) for row in rows(study, "--replies")] == [(1, "Say yes")]


def test_version_1_cannot_stream_and_says_which_can(study, server):
    design(study, server.url, settings="stream = true", top='components = ["openai@1"]')
    assert '["openai@2"]' in study.ledger("freeze", "design.toml", status=2).err


def test_a_trial_reads_logprobs(study, server):
    answer = openai_reply("yes")
    token = {"token": "yes", "logprob": -0.25, "top_logprobs": [{"token": "no", "logprob": -2.0}]}
    answer["choices"][0]["logprobs"] = {"content": [token]}
    server.script = lambda seen: answer if seen.body["top_logprobs"] == 2 else "?"
    design(study, server.url, protocol=PYTHON)
    code = """\
    def run(item, condition, trial):
        (token,) = trial.ask("Say yes", logprobs=True, top_logprobs=2).logprobs
        return {"score": token["logprob"] - token["top_logprobs"][0]["logprob"]}
    """
    study.write("trial.py", code)
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    assert rows(study)[0]["score"] == 1.75


def test_an_agent_sends_back_signatures_and_reasoning_but_no_malformed_arguments(study, server):
    call = {"id": "c", "type": "function", "extra_content": SIGNATURE}
    first = call | {"function": {"name": "write_file", "arguments": '{"path": "gree'}}
    answer = openai_reply(None, "tool_calls", tool_calls=[first], reasoning_content="")
    server.script = in_turn(answer, then=agent_study.playing(agent_study.FINISH))
    agent_study.prepare(study, ["small"], server=server).ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    said, result = server.seen[1].body["messages"][-2:]
    mended = {
        "name": "write_file",
        "arguments": json.dumps({"malformed_arguments": '{"path": "gree'}),
    }
    assert (said["reasoning_content"], said["tool_calls"]) == ("", [call | {"function": mended}])
    assert result["content"].startswith("Invalid call")
    study.ledger("verify")


def test_an_agent_sends_back_the_encrypted_reasoning_of_responses(study, server):
    finish = OUTPUT[-1] | {"name": "finish", "arguments": '{"summary": "Done."}'}
    server.script = in_turn(responses_reply(OUTPUT), then=lambda seen: responses_reply([finish]))
    agent_study.prepare(study, ["small"], server=server)
    study.edit("design.toml", '"openai"', '"responses"')
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    *turn, result = server.seen[1].body["input"][2:]
    assert (turn, result["type"], result["call_id"]) == (OUTPUT, "function_call_output", "c")
    study.ledger("verify")


@pytest.mark.parametrize(("own", "seeds"), [("", [5, 5, 5]), ("seed_per_repeat = true", [5, 6, 7])])
def test_repeats_with_one_seed_are_warned_of_and_can_each_have_their_own(study, server, own, seeds):
    design(study, server.url, top="repeats = 3", settings=f"params = {{ seed = 5 }}\n{own}")
    for command in "check", "freeze":
        said = study.ledger(command, "design.toml")
        assert ("seed_per_repeat" in said.out + said.err) == (not own)
    study.ledger("run", "pilot")
    assert sorted(seen.body["seed"] for seen in server.seen) == seeds
    assert study.ledger("replay", "pilot", "--json").json["trials"] == 3


@pytest.mark.parametrize(("api", "warned"), [("openai", True), ("ollama", False)])
def test_check_warns_of_the_api_through_which_ollama_cuts_prompts(study, api, warned):
    design(study, "http://127.0.0.1:11434/v1", api)  # `check` sends nothing
    warnings = study.ledger("check", "design.toml", "--json").json["warnings"]
    assert any("may cut a prompt" in warning for warning in warnings) == warned


def test_no_starter_limits_a_reply():
    starters = [
        *ROOT.glob("stages/templates/**/design.toml"),
        *ROOT.glob("stages/studies/*/models.toml"),
    ]
    assert starters
    assert [path for path in starters if "\nmax_tokens" in path.read_text()] == []
