"""Reading streamed replies, with the vendors' own SDKs as the reference."""

import json

import anthropic
import httpx2
import openai
import pytest

from ledger.stages.models.dialects import DIALECTS
from ledger.stages.models.messages import ToolCall
from tests.scripted_streams import (
    EVENTS,
    SIGNATURE,
    anthropic_events,
    chunk,
    piece,
    stream,
    tool_use,
)


def decode(api, events=None):
    return DIALECTS[api].decode(stream(api, events).body)


@pytest.mark.parametrize("api", DIALECTS)
def test_a_stream_is_assembled(api):
    reply = decode(api)
    assert (reply.text, reply.reasoning, reply.finish) == ("yes", "Hm.", "tool_calls")
    assert reply.tool_calls == [ToolCall("c", "f", '{"a": 1}')]
    assert (reply.model, reply.input_tokens, reply.output_tokens) == ("scripted-1", 10, 3)


@pytest.mark.parametrize("api", ["openai", "anthropic"])
def test_a_stream_gives_the_reply_that_the_sdk_assembles(server, api):
    server.script = lambda seen: stream(api)
    asked = {"model": "m", "messages": [], "max_tokens": 1}
    with httpx2.Client(trust_env=False) as http:
        options = {"api_key": "k", "base_url": server.url, "http_client": http}
        if api == "openai":
            server.script = lambda seen: stream(api, EVENTS[api][1:])
            with openai.OpenAI(**options).chat.completions.stream(**asked) as events:
                whole = events.get_final_completion()
        else:
            with anthropic.Anthropic(**options).messages.stream(**asked) as events:
                whole = events.get_final_message()
    assert DIALECTS[api].decode(whole.model_dump_json(exclude_none=True).encode()) == decode(api)


@pytest.mark.parametrize("api", DIALECTS)
def test_a_stream_cut_at_any_byte_is_refused_or_has_lost_nothing(api):
    body, whole, read = stream(api).body, decode(api), []
    for length in range(len(body)):
        try:
            read.append(DIALECTS[api].decode(body[:length]))
        except ValueError:
            continue
    assert read
    assert all(reply == whole for reply in read)


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_comments_and_line_endings_are_no_part_of_a_reply(ending):
    text = "a\u2028b\x85c"  # `str.splitlines` breaks at both
    body = (
        ": PROCESSING\n\n" + stream("openai", [chunk("stop", content=text), "[DONE]"]).body.decode()
    )
    assert DIALECTS["openai"].decode(body.replace("\n", ending).encode()).text == text


@pytest.mark.parametrize("index", [{}, {"index": 0}])
def test_geminis_whole_calls_stay_apart_and_keep_their_signature(index):
    first = piece('{"a": 1}', "f", id="x", extra_content=SIGNATURE, **index)
    events = [chunk(tool_calls=[call]) for call in (first, piece("{}", "g", id="y", **index))]
    reply = decode("openai", [*events, chunk("stop"), "[DONE]"])
    assert reply.tool_calls == [ToolCall("x", "f", '{"a": 1}'), ToolCall("y", "g", "{}")]
    assert [call.get("extra_content") for call in reply.message["tool_calls"]] == [SIGNATURE, None]


def test_the_pieces_of_parallel_calls_are_told_apart_by_index():
    pieces = [piece("{", name, index=n, id=name) for n, name in enumerate("fg")]
    pieces += [piece('"b": 2}', index=1), piece('"a": 1}', index=0)]
    reply = decode("openai", [*(chunk(tool_calls=[p]) for p in pieces), chunk("stop"), "[DONE]"])
    assert [json.loads(call.arguments) for call in reply.tool_calls] == [{"a": 1}, {"b": 2}]


def test_openrouters_reasoning_details_are_joined():
    text = {"type": "reasoning.text", "index": 0}
    sealed = {"type": "reasoning.encrypted", "index": 0, "data": "c2ln"}
    pieces = text | {"text": "H"}, text | {"text": "m."}, text | {"signature": "s"}, sealed, sealed
    events = [chunk(reasoning_details=[one]) for one in pieces]
    reply = decode("openai", [*events, chunk("stop", content="yes"), "[DONE]"])
    joined = text | {"text": "Hm.", "signature": "s"}
    assert (reply.reasoning, reply.message["reasoning_details"]) == (
        "Hm.",
        [joined, sealed, sealed],
    )


def test_thinking_parts_and_plain_text_may_share_a_stream():
    thought = [{"type": "thinking", "thinking": [{"type": "text", "text": "no"}]}]
    reply = decode("openai", [chunk(content=thought), chunk("stop", content="yes"), "[DONE]"])
    assert (reply.text, reply.reasoning) == ("yes", "no")


def test_the_logprobs_of_each_piece_are_kept():
    tokens = [{"token": text, "logprob": -0.5, "top_logprobs": []} for text in ("ye", "s")]
    events = [chunk(logprobs={"content": [token]}, content=token["token"]) for token in tokens]
    assert decode("openai", [*events, chunk("stop"), "[DONE]"]).logprobs == tokens


def test_a_call_that_the_token_limit_cut_is_a_truncated_reply():
    reply = decode("anthropic", anthropic_events(tool_use(0, '{"a'), finish="max_tokens"))
    assert (reply.finish, reply.tool_calls) == ("truncated", [ToolCall("c", "f", '{"a')])
