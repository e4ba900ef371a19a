"""The parts that every API's bodies have: text, images, tool calls, counts and finish reasons.

Released dialects call these, so what a function here returns never changes.
"""

import json
import re
from collections.abc import Iterable

from ledger.stages.models.messages import Finish, Logprob, Reply, TokenLogprob, ToolCall
from ledger.strictjson import Json

Object = dict[str, Json]
Tokens = tuple[int | None, int | None]  # in and out

_FINISHES: dict[str | None, Finish] = {
    "length": "truncated",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "pause_turn": "truncated",
    "schema_enforcement_failed": "empty",
    "content_filter": "refused",
    "refusal": "refused",
}

# What only one API can read travels in a message under that API's key, and no other is sent it.
ANTHROPIC_CONTENT, OPENAI_CONTENT = "anthropic_content", "openai_content"
RESPONSES_OUTPUT = "responses_output"


def reply_of(
    body: Json, content: Json, calls: list[ToolCall], reason: Json, tokens: Tokens
) -> Reply:
    text, reason = text_in(content), label(reason)
    finish = _FINISHES.get(reason, "tool_calls" if calls else "stop" if text.strip() else "empty")
    message: Object = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in calls
        ]
    return Reply(text, calls, finish, reason, label(body.get("model")), *tokens, message)


def bare_tool(tool: Object) -> Json:
    """Return a tool without the wrapper that Chat Completions puts around it, if it has one."""
    return tool.get("function", tool)


def blocks_of(content: Json) -> list[Object]:
    if content and isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content or []


def text_in(content: Json) -> str:
    if not isinstance(content, str | list):
        raise TypeError("content")
    return "".join(block["text"] for block in blocks_of(content) if block["type"] == "text")


def tool_call(id: Json, name: Json, arguments: Json) -> ToolCall:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return ToolCall(str(id or ""), str(name), written)


def label(value: Json) -> str | None:
    """Return a server's string as short, valid UTF-8, which an event's body can hold."""
    return value[:200].encode("utf-8", "replace").decode() if isinstance(value, str) else None


def token_count(value: Json) -> int | None:
    return value if type(value) is int and 0 <= value < 2**40 else None


def numbered_calls(calls: Iterable[tuple[Json, Json, Json]]) -> list[ToolCall]:
    """Return calls from their ids, names and arguments. One that has no id gets its number."""
    return [tool_call(id or f"call_{n}", *rest) for n, (id, *rest) in enumerate(calls)]


def arguments_object(written: Json) -> Object:
    """Return a call's arguments as an object, since servers refuse anything else in a history."""
    if isinstance(written, dict):
        return written
    if not isinstance(written, str):
        written = "" if written is None else json.dumps(written)
    try:
        value = json.loads(written.strip() or "{}")
        json.dumps(value, allow_nan=False)
    except (ValueError, RecursionError):
        value = None
    return value if isinstance(value, dict) else {"malformed_arguments": written}


def arguments_text(written: Json) -> str:
    """Return `arguments_object` as JSON, in the model's own spelling if that was an object."""
    value = arguments_object(written)
    if isinstance(written, str) and value and value != {"malformed_arguments": written}:
        return written
    return json.dumps(value)


def image_url(part: Object) -> str:
    """Return the address in an `image_url` part, which may be given bare."""
    image = part["image_url"]
    return str(image["url"] if isinstance(image, dict) else image)


def inline_image(url: str) -> tuple[str, str] | None:
    """Return the media type and the base64 text of a data URL, or None for another address."""
    if not url.startswith("data:"):
        return None
    if not (head := re.match(r"data:([^;,]+)[^,]*;base64,", url)):
        raise ValueError("an image's data URL must start like data:image/png;base64,")
    return head[1].lower().replace("image/jpg", "image/jpeg"), url[head.end() :]


def logprobs_of(entries: Json) -> list[TokenLogprob] | None:
    """Return each token's log-probability and its alternatives, or None if there are none."""

    def one(entry: Object) -> Logprob:
        return {"token": entry["token"], "logprob": entry.get("logprob")}

    tokens: list[TokenLogprob] = [
        {**one(entry), "top_logprobs": list(map(one, entry.get("top_logprobs") or ()))}
        for entry in entries or ()
    ]
    return tokens or None
