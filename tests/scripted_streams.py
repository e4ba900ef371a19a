"""Scripted streams in each API's form. Each thinks "Hm.", says "yes" and calls `f` with a = 1."""

import json

from tests.model_server import Raw, anthropic_reply, event_stream, ollama_reply, responses_reply

SIGNATURE = {"google": {"thought_signature": "c2ln"}}
USAGE = {"prompt_tokens": 10, "completion_tokens": 3, "total_tokens": 13}


def chunk(finish=None, logprobs=None, **delta):
    choice = {"index": 0, "delta": delta, "finish_reason": finish, "logprobs": logprobs}
    head = {"id": "s", "object": "chat.completion.chunk", "created": 0, "model": "scripted-1"}
    return head | {"choices": [choice]}


def piece(arguments, name=None, **rest):
    return {"function": {"arguments": arguments} | ({"name": name} if name else {}), **rest}


def block(index, start, *deltas):
    return [
        {"type": "content_block_start", "index": index, "content_block": start},
        *({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas),
        {"type": "content_block_stop", "index": index},
    ]


def anthropic_events(*blocks, finish="end_turn"):
    usage = {"usage": {"input_tokens": 10, "output_tokens": 1}}
    return [
        {"type": "message_start", "message": anthropic_reply([], None) | usage},
        {"type": "ping"},
        *(event for events in blocks for event in events),
        {"type": "message_delta", "delta": {"stop_reason": finish}, "usage": {"output_tokens": 3}},
        {"type": "message_stop"},
    ]


def tool_use(index, *pieces):
    deltas = ({"type": "input_json_delta", "partial_json": text} for text in pieces)
    return block(index, {"type": "tool_use", "id": "c", "name": "f", "input": {}}, *deltas)


THOUGHT = {
    "type": "reasoning",
    "id": "r",
    "summary": [{"type": "summary_text", "text": "Hm."}],
    "encrypted_content": "c2ln",
}
FUNCTION_CALL = {"type": "function_call", "id": "i", "call_id": "c", "name": "f"}
OUTPUT = [THOUGHT, *responses_reply("yes")["output"], FUNCTION_CALL | {"arguments": '{"a": 1}'}]
OLLAMA_CALL = {"id": "c", "function": {"name": "f", "arguments": {"a": 1}}}
EVENTS = {
    "openai": [
        chunk() | {"choices": [], "model": ""},  # Azure opens with its filters' results
        chunk(role="assistant", content="", reasoning_content="H"),
        chunk(content=None, reasoning_content="m."),
        chunk(content="ye"),
        chunk(content="s"),
        chunk(tool_calls=[piece("", "f", index=0, id="c", type="function")]),
        chunk(tool_calls=[piece('{"a"', index=0)]),
        chunk(tool_calls=[piece(": 1}", index=0)]),
        chunk("tool_calls"),
        chunk() | {"choices": [], "usage": USAGE},
        "[DONE]",
    ],
    "anthropic": anthropic_events(
        block(
            0,
            {"type": "thinking", "thinking": "", "signature": ""},
            *({"type": "thinking_delta", "thinking": text} for text in ("H", "m.")),
            {"type": "signature_delta", "signature": "c2ln"},
        ),
        block(
            1,
            {"type": "text", "text": ""},
            *({"type": "text_delta", "text": text} for text in ("ye", "s")),
        ),
        tool_use(2, "", '{"a"', ": 1}"),
        finish="tool_use",
    ),
    "responses": [
        {"type": "response.created", "response": responses_reply([], "in_progress")},
        {"type": "response.output_text.delta", "delta": "yes"},
        {"type": "response.completed", "response": responses_reply(OUTPUT)},
    ],
    "ollama": [
        *(
            {"model": "scripted-1", "message": {"role": "assistant", **said}, "done": False}
            for said in (
                {"content": "", "thinking": "H"},
                {"content": "ye", "thinking": "m."},
                {"content": "s", "tool_calls": [OLLAMA_CALL]},
            )
        ),
        ollama_reply(""),
    ],
}
EVENTS["azure"] = EVENTS["openai"]


def stream(api, events=None):
    """The answer that sends these events, or by default all of the API's."""
    events = EVENTS[api] if events is None else events
    if api == "ollama":
        return Raw(200, "".join(json.dumps(event) + "\n" for event in events).encode())
    return event_stream(*events)
