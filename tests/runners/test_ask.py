"""`trial.ask`: recorded model calls from the user's own function."""

import pytest

from tests.model_server import Raw, anthropic_reply, openai_reply
from tests.runners.test_prompt import outcomes

AGENT = """\
import json

def run(item, condition, trial):
    messages = [{"role": "user", "content": "2 + 3?"}]
    first = trial.ask(messages, system="Be brief", tools=[{"name": "add"}])
    (call,) = first.tool_calls
    total = sum(json.loads(call.arguments).values())
    messages += [first.message, {"role": "tool", "tool_call_id": call.id, "content": str(total)}]
    return {"score": trial.ask(messages, schema={"type": "object"}, max_tokens=9).json()["sum"]}
"""
CALL = {"id": "c", "type": "function", "function": {"name": "add", "arguments": '{"a":2,"b":3}'}}
BLOCKS = [
    {"type": "thinking", "thinking": "Add.", "signature": "s"},
    {"type": "tool_use", "id": "c", "name": "add", "input": {"a": 2, "b": 3}},
]
RESULT = {"type": "tool_result", "tool_use_id": "c", "content": "5"}
# The path, the first reply, and the turns that must follow the question in the second request.
EXCHANGES = {
    "openai": (
        "/v1/chat/completions",
        openai_reply(None, "tool_calls", tool_calls=[CALL]),
        [
            {"role": "assistant", "content": "", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c", "content": "5"},
        ],
    ),
    "anthropic": (
        "/v1/messages",
        anthropic_reply(BLOCKS, "tool_use"),
        [{"role": "assistant", "content": BLOCKS}, {"role": "user", "content": [RESULT]}],
    ),
}


def freeze(study, server, code, api="openai"):
    model = f'[models.m]\napi = "{api}"\nname = "m"\nbase_url = "{server.url}"\nconcurrency = 1\n'
    study.edit("design.toml", "[[hypotheses]]", model + "[[hypotheses]]")
    study.write("items.csv", "id,topic\na,s\nb,t\n")
    study.write("trial.py", code)
    study.ledger("freeze", "design.toml")


@pytest.mark.parametrize("api", EXCHANGES)
def test_a_conversation_with_a_tool_and_a_schema_resumes_and_replays(study, server, api):
    path, first, turns = EXCHANGES[api]
    freeze(study, server, AGENT, api)
    server.script = lambda seen: first if "tools" in seen.body else Raw(401)
    study.ledger("run", "pilot", status=1)
    server.script = lambda seen: first if "tools" in seen.body else '{"sum": 5}'
    study.ledger("run", "pilot")
    assert list(outcomes(study).values()) == [{"score": 5}] * 4
    assert sum("tools" in seen.body for seen in server.seen) == 4
    last = server.seen[-1]
    assert (last.path, last.body["messages"][1:], last.body["max_tokens"]) == (path, turns, 9)
    assert {"openai": "response_format", "anthropic": "output_config"}[api] in last.body
    server.stop()
    assert study.ledger("replay", "pilot", "--json").json["trials"] == 4


def test_asking_the_same_twice_gets_two_replies(study, server):
    code = """\
    def run(item, condition, trial):
        return {"score": int(trial.ask("Pick").text) - int(trial.ask("Pick").text)}
    """
    freeze(study, server, code)
    server.script = lambda seen: str(len(server.seen))
    study.ledger("run", "pilot")
    assert list(outcomes(study).values()) == [{"score": -1}] * 4
    study.ledger("replay", "pilot")


def test_a_function_may_catch_a_failed_call(study, server):
    code = """\
    def run(item, condition, trial):
        try:
            trial.ask("Too long")
        except trial.ModelError:
            return {"score": 0}
    """
    freeze(study, server, code)
    server.script = lambda seen: Raw(400)
    study.ledger("run", "pilot")
    assert list(outcomes(study).values()) == [{"score": 0}] * 4
    study.ledger("replay", "pilot")


def test_a_faulty_call_raises_in_the_function_and_sends_nothing(study, server):
    code = """\
    def run(item, condition, trial):
        faults = {
            "no model 'other'": dict(prompt="Hi", model="other"),
            "stream cannot be set": dict(prompt="Hi", stream=True),
            "usual shape": dict(prompt=["Hi"]),
        }
        score = 0
        for message, arguments in faults.items():
            try:
                trial.ask(**arguments)
            except RuntimeError as error:
                score += message in str(error)
        return {"score": score}
    """
    freeze(study, server, code)
    study.ledger("run", "pilot")
    assert (list(outcomes(study).values()), server.seen) == ([{"score": 3}] * 4, [])
