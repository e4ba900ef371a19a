"""Ollama's own chat API, which can be told to refuse a long prompt where it would cut it."""

import json
from dataclasses import replace

from ledger.stages.models.dialect import Dialect
from ledger.stages.models.messages import Reply, Request, UnfinishedReplyError
from ledger.stages.models.parts import (
    Object,
    arguments_object,
    bare_tool,
    blocks_of,
    image_url,
    inline_image,
    logprobs_of,
    numbered_calls,
    reply_of,
    text_in,
    token_count,
)
from ledger.stages.models.settings import Model
from ledger.stages.models.streams import merged, streamed_object
from ledger.strictjson import Json

# The keys of a chat request. Ollama ignores any other, unless it is inside `options`.
_KEYS = {"messages", "stream", "format", "keep_alive", "tools", "think", "truncate", "shift"}
_KEYS |= {"logprobs", "top_logprobs", "runner"}


class Ollama(Dialect):
    home = "http://127.0.0.1:11434"

    def url(self, base: str, model: Model) -> str:
        return f"{base.removesuffix('/chat').removesuffix('/api').removesuffix('/v1')}/api/chat"

    def _body(self, model: Model, request: Request) -> Object:
        body: Object = {"messages": _turns(request.messages), "stream": model.stream}
        body |= {"truncate": False, "shift": False}
        if model.max_tokens:
            body["num_predict"] = model.max_tokens
        if request.tools:
            body["tools"] = [{"type": "function", "function": bare_tool(t)} for t in request.tools]
        if request.schema is not None:
            body["format"] = request.schema
        return body

    def _adapted(self, body: Object) -> Object:
        options = body.pop("options", {}) | {k: v for k, v in body.items() if k not in _KEYS}
        return {k: v for k, v in body.items() if k in _KEYS} | {"options": options}

    def _parsed(self, text: str) -> Json:
        """Return a reply as one object. A streamed one has an object on each line."""
        try:
            return json.loads(text)
        except ValueError:
            if not text.startswith("{"):
                raise
        lines = [streamed_object(line) for line in text.split("\n") if line.strip()]
        body = merged(lines, {"content", "thinking"})
        said = [line.get("message") or {} for line in lines]
        body["message"]["tool_calls"] = [c for one in said for c in one.get("tool_calls") or ()]
        return body | {"logprobs": [t for line in lines for t in line.get("logprobs") or ()]}

    def _reply(self, body: Json) -> Reply:
        said = body["message"]
        if body.get("error") or not body["done"]:
            raise UnfinishedReplyError
        calls = numbered_calls(
            (call.get("id"), call["function"]["name"], call["function"].get("arguments"))
            for call in said.get("tool_calls") or ()
        )
        tokens = token_count(body.get("prompt_eval_count")), token_count(body.get("eval_count"))
        reply = reply_of(body, said.get("content") or "", calls, body.get("done_reason"), tokens)
        if thinking := text_in(said.get("thinking") or ""):
            reply.message["reasoning"] = thinking
        return replace(reply, reasoning=thinking, logprobs=logprobs_of(body.get("logprobs")))


def _turns(messages: list[Object]) -> list[Object]:
    turns, tools = [], {}
    for message in messages:
        role, parts = message["role"], blocks_of(message.get("content"))
        turn: Object = {
            "role": "system" if role == "developer" else role,
            "content": text_in(parts),
        }
        if images := [_image(part) for part in parts if part["type"] != "text"]:
            turn["images"] = images
        if message.get("reasoning"):
            turn["thinking"] = message["reasoning"]
        for call in message.get("tool_calls") or ():
            tools[call["id"]] = name = call["function"]["name"]
            function = {
                "name": name,
                "arguments": arguments_object(call["function"].get("arguments")),
            }
            turn.setdefault("tool_calls", []).append({"id": call["id"], "function": function})
        if role == "tool":
            turn |= {
                "tool_call_id": (id := message["tool_call_id"]),
                "tool_name": tools.get(id, ""),
            }
        turns.append(turn)
    return turns


def _image(part: Object) -> str:
    if part["type"] != "image_url" or not (inline := inline_image(image_url(part))):
        raise ValueError("Ollama takes only text, and images that are given as data URLs")
    return inline[1]
