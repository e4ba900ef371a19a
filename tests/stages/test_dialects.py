"""Our bodies and our reading of errors, against the vendors' own SDKs."""

import json
from collections.abc import Iterator
from typing import get_args

import anthropic
import httpx2
import openai
import pytest
from anthropic.types.message_create_params import MessageCreateParamsNonStreaming
from openai.types.chat import ChatCompletion
from openai.types.chat.chat_completion import Choice
from openai.types.chat.completion_create_params import CompletionCreateParamsNonStreaming
from pydantic import TypeAdapter

from ledger.runners.models.failures import of_response
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.models.messages import Request, ToolCall
from ledger.stages.models.settings import Model
from tests.model_server import anthropic_reply, openai_reply

SCHEMA = {"type": "object", "properties": {"a": {"type": "number"}}, "required": ["a"]}
CALLS = [
    {"id": id, "type": "function", "function": {"name": "f", "arguments": '{"a": 1}'}}
    for id in "xy"
]
USE = {"type": "tool_use", "id": "x", "name": "f", "input": {"a": 1}}
CONVERSATION = Request(
    [
        {"role": "system", "content": "Be brief"},
        {"role": "user", "content": "Café?"},
        {"role": "assistant", "content": "Wait", "tool_calls": CALLS},
        *({"role": "tool", "tool_call_id": id, "content": "1"} for id in "xy"),
    ],
    [
        {"name": "f", "description": "F", "parameters": SCHEMA},
        {"type": "function", "function": {"name": "g"}},
    ],
    SCHEMA,
)


def encode(api, request, **settings):
    return json.loads(DIALECTS[api].encode(Model(api=api, name="m", **settings), request))


def decode(api, body):
    return DIALECTS[api].decode(json.dumps(body).encode())


def drained(value):
    """pydantic checks an iterable only as it is read."""
    if isinstance(value, dict):
        return {key: drained(one) for key, one in value.items()}
    return list(map(drained, value)) if isinstance(value, list | Iterator) else value


@pytest.mark.parametrize(
    ("api", "kind"),
    [
        ("openai", CompletionCreateParamsNonStreaming),
        ("anthropic", MessageCreateParamsNonStreaming),
    ],
)
def test_a_request_has_the_sdks_type(api, kind):
    adapter, body = TypeAdapter(kind), encode(api, CONVERSATION, max_tokens=5)
    # Validation drops unknown keys, so equality shows that there are none.
    assert drained(adapter.validate_python(body)) == body


def test_anthropic_gets_one_turns_tool_results_in_one_message():
    body = encode("anthropic", CONVERSATION)
    assert [message["role"] for message in body["messages"]] == ["user", "assistant", "user"]
    assert [block["tool_use_id"] for block in body["messages"][2]["content"]] == ["x", "y"]
    assert body["system"] == "Be brief"


@pytest.mark.parametrize(
    ("settings", "name"),
    [({}, "max_completion_tokens"), ({"base_url": "http://127.0.0.1/v1"}, "max_tokens")],
)
def test_a_calls_own_limit_replaces_the_models(settings, name):
    body = encode("openai", Request.asking("?", params={"max_tokens": 9}), max_tokens=5, **settings)
    assert {key: value for key, value in body.items() if "tokens" in key} == {name: 9}


def test_every_finish_reason_of_the_sdks_is_understood():
    def finish(api, kind, body):
        return decode(api, kind.model_validate(body).model_dump(mode="json")).finish

    reasons = get_args(Choice.model_fields["finish_reason"].annotation)
    found = {r: finish("openai", ChatCompletion, openai_reply("x", r)) for r in reasons}
    for reason in get_args(anthropic.types.StopReason):
        found[reason] = finish("anthropic", anthropic.types.Message, anthropic_reply("x", reason))
    plain = "stop", "tool_calls", "function_call", "end_turn", "stop_sequence", "tool_use"
    cut = "length", "max_tokens", "model_context_window_exceeded", "pause_turn"
    assert found == {
        **dict.fromkeys(plain, "stop"),
        **dict.fromkeys(cut, "truncated"),
        **dict.fromkeys(["content_filter", "refusal"], "refused"),
        "schema_enforcement_failed": "empty",
    }


def test_tool_calls_are_read_unless_the_server_disowns_them():
    ours = openai_reply(None, "tool_calls", tool_calls=CALLS[:1])
    theirs = anthropic_reply([USE], "tool_use")
    ChatCompletion.model_validate(ours)
    anthropic.types.Message.model_validate(theirs)
    for reply in decode("openai", ours), decode("anthropic", theirs):
        assert (reply.finish, reply.tool_calls) == ("tool_calls", [ToolCall("x", "f", '{"a": 1}')])
    assert decode("anthropic", anthropic_reply([USE], "schema_enforcement_failed")).tool_calls == []


def test_cached_tokens_count_as_input():
    usage = anthropic.types.Usage(input_tokens=1, output_tokens=2, cache_read_input_tokens=40)
    reply = decode("anthropic", anthropic_reply("x") | {"usage": usage.model_dump()})
    assert (reply.input_tokens, reply.output_tokens) == (41, 2)


@pytest.mark.parametrize("api", DIALECTS)
def test_what_is_no_reply_is_refused(api):
    broken = openai_reply(7), openai_reply("x", "error"), anthropic_reply([{"type": "text"}])
    for body in None, [], {"error": "x"}, {"choices": [None], "content": "x"}, *broken:
        with pytest.raises(ValueError, match=r"shape|failed"):
            decode(api, body)


@pytest.mark.parametrize("sdk", [openai.OpenAI, anthropic.Anthropic])
def test_we_retry_what_the_sdks_retry(sdk):
    cases = [(status, {}) for status in range(400, 600)]
    cases += [(s, {"x-should-retry": say}) for s in (400, 429, 500) for say in ("true", "false")]
    with sdk(api_key="unused") as client:
        for status, headers in cases:
            response = httpx2.Response(status, headers=headers)
            ours = of_response(response, b"").remedy in ("wait", "retry")
            assert ours == client._should_retry(response), (status, headers)


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_the_path_and_headers_are_the_sdks(server, api):
    dialect, asked = DIALECTS[api], {"model": "m", "messages": [], "max_tokens": 1}
    root = server.url.removesuffix("/v1")
    with httpx2.Client(trust_env=False) as http:
        if api == "openai":
            sdk = openai.OpenAI(api_key="k", base_url=server.url, http_client=http)
            sdk.chat.completions.create(**asked)
        else:
            anthropic.Anthropic(api_key="k", base_url=root, http_client=http).messages.create(
                **asked
            )
    (seen,) = server.seen
    assert dialect.url(server.url, Model(api=api, name="m")) == root + seen.path
    names = {"authorization", "x-api-key", "anthropic-version"} & seen.headers.keys()
    ours = {name.lower(): value for name, value in dialect.headers("k").items()}
    also = {"x-api-key": "k"} if api == "anthropic" else {}  # for servers that copy older SDKs
    assert ours == {name: seen.headers[name] for name in names} | also
