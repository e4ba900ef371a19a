"""Anthropic's Messages API."""

import json
from dataclasses import replace

from ledger.stages.models.dialect import Dialect
from ledger.stages.models.messages import Reply, Request, UnfinishedReplyError
from ledger.stages.models.parts import (
    ANTHROPIC_CONTENT,
    Object,
    arguments_object,
    arguments_text,
    bare_tool,
    blocks_of,
    image_url,
    inline_image,
    reply_of,
    text_in,
    token_count,
    tool_call,
)
from ledger.stages.models.settings import Model
from ledger.stages.models.streams import EventStream, merged
from ledger.strictjson import Json


class Anthropic(Dialect):
    home = "https://api.anthropic.com"
    streams = False

    def url(self, base: str, model: Model) -> str:
        return f"{base.removesuffix('/messages').removesuffix('/v1')}/v1/messages"

    def headers(self, key: str | None) -> dict[str, str]:
        # The version of the SDK against whose types the tests check these bodies.
        version = {"anthropic-version": "2026-10-21"}
        # That SDK sends a bearer token. Servers that copy its earlier versions read x-api-key.
        return version | super().headers(key) | ({"x-api-key": key} if key else {})

    def _body(self, model: Model, request: Request) -> Object:
        system = [m for m in request.messages if m["role"] in ("system", "developer")]
        turns: list[Object] = []
        for message in (m for m in request.messages if m not in system):
            turn = self._turn(message)
            # The results of one turn's tool calls must all be in the one message that follows it.
            if message["role"] == "tool" and turns and turns[-1]["role"] == "user":
                turns[-1]["content"] = [*blocks_of(turns[-1]["content"]), *turn["content"]]
            else:
                turns.append(turn)
        body: Object = {"max_tokens": model.max_tokens or 4096, "messages": turns}
        if system:
            body["system"] = "\n\n".join(text_in(message["content"]) for message in system)
        if request.tools:
            body["tools"] = [
                {key: value for key, value in tool.items() if key != "parameters"}
                | {"input_schema": tool.get("parameters", {"type": "object"})}
                for tool in map(bare_tool, request.tools)
            ]
        if request.schema is not None:
            body["output_config"] = {"format": {"type": "json_schema", "schema": request.schema}}
        return body

    def _turn(self, message: Object) -> Object:
        content = message.get("content")
        if message["role"] == "tool":
            result = {"tool_use_id": message["tool_call_id"], "content": content}
            return {"role": "user", "content": [{"type": "tool_result", **result}]}
        uses = [
            {"type": "tool_use", "id": call["id"], "name": call["function"]["name"]}
            | {"input": json.loads(call["function"]["arguments"])}
            for call in (() if ANTHROPIC_CONTENT in message else message.get("tool_calls") or ())
        ]
        content = [*blocks_of(content), *uses] if uses else message.get(ANTHROPIC_CONTENT, content)
        return {"role": message["role"], "content": content}

    def _reply(self, body: Json) -> Reply:
        blocks, usage = body["content"], body.get("usage") or {}
        if not isinstance(blocks, list):
            raise TypeError("content")
        if body.get("stop_reason") == "schema_enforcement_failed":
            blocks = []  # Anthropic says to discard such a reply, and not to run its tool calls
        calls = [
            tool_call(block["id"], block["name"], block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        ]
        # `input_tokens` leaves out what went through the prompt cache.
        kinds = "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"
        read = [count for kind in kinds if (count := token_count(usage.get(kind))) is not None]
        tokens = sum(read) if read else None, token_count(usage.get("output_tokens"))
        reply = reply_of(body, blocks, calls, body.get("stop_reason"), tokens)
        reply.message[ANTHROPIC_CONTENT] = blocks
        return reply


class Anthropic2(Anthropic):
    """Adds streams, images and reasoning, and sends back nothing that the server would refuse."""

    streams = True

    def _body(self, model: Model, request: Request) -> Object:
        body = super()._body(model, replace(request, messages=list(map(_sent, request.messages))))
        return body | ({"stream": True} if model.stream else {})

    def _assembled(self, stream: EventStream) -> Json:
        if stream.of_type("error") or not stream.of_type("message_stop"):
            raise UnfinishedReplyError
        started = stream.of_type("content_block_start")
        deltas: dict[int, list[Object]] = {event["index"]: [] for event in started}
        for event in stream.of_type("content_block_delta"):
            deltas[event["index"]].append(event["delta"])
        blocks = [_streamed_block(e["content_block"], deltas.pop(e["index"])) for e in started]
        # The later counts are totals, which replace the earlier ones.
        ends = [e["delta"] | {"usage": e.get("usage")} for e in stream.of_type("message_delta")]
        return merged([stream.of_type("message_start")[0]["message"], *ends]) | {"content": blocks}

    def _reply(self, body: Json) -> Reply:
        reply = super()._reply(body)
        thoughts = (b for b in body["content"] if b["type"] == "thinking")
        return replace(reply, reasoning="\n\n".join(b.get("thinking") or "" for b in thoughts))


def _sent(message: Object) -> Object:
    """Return a message whose blocks and tool calls the server takes."""
    sent = dict(message)
    for key in "content", ANTHROPIC_CONTENT:
        if isinstance(sent.get(key), list):
            # The server writes empty text blocks, and refuses to read them.
            sent[key] = [_block(b) for b in sent[key] if b["type"] != "text" or b["text"]]
    sent["tool_calls"] = [
        call | {"function": f | {"arguments": arguments_text(f.get("arguments"))}}
        for call in message.get("tool_calls") or ()
        for f in [call["function"]]
    ]
    return sent


def _block(part: Object) -> Object:
    if part["type"] == "tool_use":
        return part | {"input": arguments_object(part["input"])}
    if part["type"] != "image_url":
        return part
    source = {"type": "url", "url": image_url(part)}
    if inline := inline_image(source["url"]):
        source = {"type": "base64", "media_type": inline[0], "data": inline[1]}
    return {"type": "image", "source": source}


def _streamed_block(start: Object, deltas: list[Object]) -> Object:
    block = merged([start, *deltas], {"text", "thinking", "partial_json"}) | {"type": start["type"]}
    if block.pop("citation", None):
        block["citations"] = [delta["citation"] for delta in deltas if "citation" in delta]
    if written := block.pop("partial_json", ""):
        try:
            block["input"] = json.loads(written)
        except ValueError:  # the token limit cut it
            block["input"] = written
    return block
