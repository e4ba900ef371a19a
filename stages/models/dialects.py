"""Each API's request and reply bodies. Pure, so that the audit can read a recorded reply again."""

import json
from abc import ABC, abstractmethod
from dataclasses import replace

from ledger import InputError
from ledger.blobs import to_text
from ledger.stages.components import Components
from ledger.stages.models.messages import Finish, Reply, Request, ToolCall
from ledger.stages.models.settings import SET_BY_US, Model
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
# Anthropic wants its own blocks back unchanged, thinking included. They travel under this key.
_BLOCKS = "anthropic_content"


class Dialect(ABC):
    home: str

    def encode(self, model: Model, request: Request) -> bytes:
        """Return the request's body in ASCII, so that any text can be sent and recorded."""
        for key in sorted(request.params.keys() & SET_BY_US):
            raise InputError(f"{key} cannot be set: a call gets one whole reply of one model")
        params = dict(request.params)
        if "max_tokens" in params:  # each API has its own name for it
            model = model.model_copy(update={"max_tokens": params.pop("max_tokens")})
        sampling = {} if model.temperature is None else {"temperature": model.temperature}
        body = sampling | self._body(model, request)
        overridden = request.params.keys() - params.keys()
        own = [(key, value) for key, value in model.params.items() if key not in overridden]
        for key, value in [*own, *params.items()]:
            both = isinstance(value, dict) and isinstance(body.get(key), dict)
            body[key] = body[key] | value if both else value
        return json.dumps({"model": model.name} | body, allow_nan=False).encode()

    def decode(self, body: bytes) -> Reply:
        """Raises ValueError if `body` is no reply."""
        try:
            return self._reply(json.loads(to_text(body)))
        except (KeyError, IndexError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"it does not have a reply's shape ({error!r})") from None

    @abstractmethod
    def url(self, base: str) -> str: ...

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    @abstractmethod
    def _body(self, model: Model, request: Request) -> Object: ...

    @abstractmethod
    def _reply(self, body: Json) -> Reply: ...


class OpenAI(Dialect):
    home = "https://api.openai.com/v1"

    def url(self, base: str) -> str:
        return f"{base.removesuffix('/chat/completions')}/chat/completions"

    def _body(self, model: Model, request: Request) -> Object:
        messages = [{k: v for k, v in m.items() if k != _BLOCKS} for m in request.messages]
        body: Object = {"messages": messages}
        if model.max_tokens:
            # OpenAI's reasoning models refuse the old name, and not every server knows the new one.
            body["max_completion_tokens" if model.hosted else "max_tokens"] = model.max_tokens
        if request.tools:
            body["tools"] = [{"type": "function", "function": _bare(t)} for t in request.tools]
        if request.schema is not None:
            named = {"name": "reply", "schema": request.schema, "strict": True}
            body["response_format"] = {"type": "json_schema", "json_schema": named}
        return body

    def _reply(self, body: Json) -> Reply:
        choice, usage = body["choices"][0], body.get("usage") or {}
        message, reason = choice["message"], choice.get("finish_reason")
        if reason == "error":
            raise ValueError("the server says that it failed part of the way through")
        content = message.get("content")
        calls = [
            _tool_call(call.get("id"), call["function"]["name"], call["function"].get("arguments"))
            for call in message.get("tool_calls") or []
        ]
        tokens = _count(usage.get("prompt_tokens")), _count(usage.get("completion_tokens"))
        reply = _reply(body, "" if content is None else content, calls, reason, tokens)
        return replace(reply, finish="refused") if message.get("refusal") else reply


class Anthropic(Dialect):
    home = "https://api.anthropic.com"

    def url(self, base: str) -> str:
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
                turns[-1]["content"] = [*_blocks(turns[-1]["content"]), *turn["content"]]
            else:
                turns.append(turn)
        body: Object = {"max_tokens": model.max_tokens or 4096, "messages": turns}
        if system:
            body["system"] = "\n\n".join(_text(message["content"]) for message in system)
        if request.tools:
            body["tools"] = [
                {key: value for key, value in tool.items() if key != "parameters"}
                | {"input_schema": tool.get("parameters", {"type": "object"})}
                for tool in map(_bare, request.tools)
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
            for call in (() if _BLOCKS in message else message.get("tool_calls") or ())
        ]
        content = [*_blocks(content), *uses] if uses else message.get(_BLOCKS, content)
        return {"role": message["role"], "content": content}

    def _reply(self, body: Json) -> Reply:
        blocks, usage = body["content"], body.get("usage") or {}
        if not isinstance(blocks, list):
            raise TypeError("content")
        if body.get("stop_reason") == "schema_enforcement_failed":
            blocks = []  # Anthropic says to discard such a reply, and not to run its tool calls
        calls = [
            _tool_call(block["id"], block["name"], block["input"])
            for block in blocks
            if block["type"] == "tool_use"
        ]
        # `input_tokens` leaves out what went through the prompt cache.
        kinds = "input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"
        read = [count for kind in kinds if (count := _count(usage.get(kind))) is not None]
        tokens = sum(read) if read else None, _count(usage.get("output_tokens"))
        reply = _reply(body, blocks, calls, body.get("stop_reason"), tokens)
        reply.message[_BLOCKS] = blocks
        return reply


DIALECTS = Components[Dialect]({"openai": [OpenAI()], "anthropic": [Anthropic()]})


def _reply(body: Json, content: Json, calls: list[ToolCall], reason: Json, tokens: Tokens) -> Reply:
    text, reason = _text(content), _label(reason)
    finish = _FINISHES.get(reason, "tool_calls" if calls else "stop" if text.strip() else "empty")
    message: Object = {"role": "assistant", "content": text}
    if calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.arguments}}
            for c in calls
        ]
    return Reply(text, calls, finish, reason, _label(body.get("model")), *tokens, message)


def _bare(tool: Object) -> Json:
    """Return a tool without the wrapper that Chat Completions puts around it, if it has one."""
    return tool.get("function", tool)


def _blocks(content: Json) -> list[Object]:
    if content and isinstance(content, str):
        return [{"type": "text", "text": content}]
    return content or []


def _text(content: Json) -> str:
    if not isinstance(content, str | list):
        raise TypeError("content")
    return "".join(block["text"] for block in _blocks(content) if block["type"] == "text")


def _tool_call(id: Json, name: Json, arguments: Json) -> ToolCall:
    written = arguments if isinstance(arguments, str) else json.dumps(arguments or {})
    return ToolCall(str(id or ""), str(name), written)


def _label(value: Json) -> str | None:
    """Return a server's string as short, valid UTF-8, which an event's body can hold."""
    return value[:200].encode("utf-8", "replace").decode() if isinstance(value, str) else None


def _count(value: Json) -> int | None:
    return value if type(value) is int and 0 <= value < 2**40 else None
