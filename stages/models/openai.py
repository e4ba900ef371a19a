"""OpenAI's Chat Completions, as OpenAI, Azure and the many servers that copy it speak it."""

from dataclasses import replace
from urllib.parse import quote, urlencode

from ledger.stages.models.dialect import Dialect
from ledger.stages.models.messages import Reply, Request, TokenLogprob, UnfinishedReplyError
from ledger.stages.models.parts import (
    ANTHROPIC_CONTENT,
    OPENAI_CONTENT,
    RESPONSES_OUTPUT,
    Object,
    arguments_text,
    bare_tool,
    blocks_of,
    logprobs_of,
    numbered_calls,
    reply_of,
    text_in,
    token_count,
    tool_call,
)
from ledger.stages.models.settings import Model
from ledger.stages.models.streams import EventStream, merged
from ledger.strictjson import Json

# The finish reasons of OpenRouter, vLLM and DeepSeek for a reply that the server broke off.
_BROKEN_OFF = "error", "abort", "insufficient_system_resource"
# What DeepSeek, vLLM, OpenRouter and Gemini put in a message, and want back in the next turn.
_SENT_BACK = "reasoning_content", "reasoning", "reasoning_details", "extra_content"
_IN_PIECES = {
    "content",
    "refusal",
    "reasoning_content",
    "reasoning",
    "arguments",
    "text",
    "summary",
}


class OpenAI(Dialect):
    home = "https://api.openai.com/v1"
    streams = False

    def url(self, base: str, model: Model) -> str:
        return f"{base.removesuffix('/chat/completions')}/chat/completions"

    def _body(self, model: Model, request: Request) -> Object:
        messages = [
            {k: v for k, v in m.items() if k != ANTHROPIC_CONTENT} for m in request.messages
        ]
        body: Object = {"messages": messages}
        if model.max_tokens:
            # OpenAI's reasoning models refuse the old name, and not every server knows the new one.
            body["max_completion_tokens" if model.hosted else "max_tokens"] = model.max_tokens
        if request.tools:
            body["tools"] = [{"type": "function", "function": bare_tool(t)} for t in request.tools]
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
            tool_call(call.get("id"), call["function"]["name"], call["function"].get("arguments"))
            for call in message.get("tool_calls") or []
        ]
        tokens = (
            token_count(usage.get("prompt_tokens")),
            token_count(usage.get("completion_tokens")),
        )
        reply = reply_of(body, "" if content is None else content, calls, reason, tokens)
        return replace(reply, finish="refused") if message.get("refusal") else reply


class OpenAI2(OpenAI):
    """Adds streams, reasoning and log-probabilities, and keeps what the next turn needs."""

    streams = True

    def _body(self, model: Model, request: Request) -> Object:
        body = super()._body(model, replace(request, messages=list(map(_sent, request.messages))))
        if "max_tokens" in body and (model.api == "azure" or model.on_azure):
            body["max_completion_tokens"] = body.pop("max_tokens")
        if model.stream:
            body |= {"stream": True, "stream_options": {"include_usage": True}}
        return body

    def _assembled(self, stream: EventStream) -> Json:
        choices = [choice for event in stream.events for choice in event.get("choices") or ()]
        body, choice = merged(stream.events), merged(choices)
        if body.get("error") or choice.get("error"):
            raise UnfinishedReplyError
        # The token counts follow the finish reason. Not every server ends with [DONE].
        if not (choice.get("finish_reason") and (stream.done or body.get("usage"))):
            raise UnfinishedReplyError
        deltas = [one.get("delta") or {} for one in choices]
        message = merged(deltas, _IN_PIECES)
        message["tool_calls"] = _streamed_calls(_listed(deltas, "tool_calls"))
        message["reasoning_details"] = _streamed_details(_listed(deltas, "reasoning_details"))
        logprobs = [token for one in choices for token in _logprobs(one) or ()]
        return body | {
            "choices": [choice | {"message": message, "logprobs": {"content": logprobs}}]
        }

    def _reply(self, body: Json) -> Reply:
        choice = body["choices"][0]
        reason = choice.get("finish_reason")
        if reason in _BROKEN_OFF or body.get("error") or choice.get("error"):
            raise UnfinishedReplyError
        # Gemini adds the filter's name to the reason, and may send no message.
        filtered = str(reason).startswith("content_filter")
        said = (choice.get("message") or {}) if filtered else choice["message"]
        content = "" if said.get("content") is None else said["content"]
        asked = said.get("tool_calls") or []
        calls = numbered_calls(
            (c.get("id"), c["function"]["name"], c["function"].get("arguments")) for c in asked
        )
        reply = reply_of(body, content, calls, reason, _tokens(body.get("usage") or {}))
        # DeepSeek wants even an empty `reasoning_content` back.
        reply.message.update({k: said[k] for k in _SENT_BACK if said.get(k) not in (None, [])})
        for ours, theirs in zip(reply.message.get("tool_calls", ()), asked, strict=True):
            if theirs.get("extra_content"):  # Gemini's thought signature
                ours["extra_content"] = theirs["extra_content"]
        if any(block["type"] != "text" for block in blocks_of(content)):
            reply.message[OPENAI_CONTENT] = content
        if filtered or said.get("refusal"):
            reply = replace(reply, finish="refused")
        elif reason == "model_length":  # Mistral's word for a full context
            reply = replace(reply, finish="truncated")
        return replace(reply, reasoning=_reasoning(said), logprobs=_logprobs(choice))


class Azure(OpenAI2):
    """Azure OpenAI, where the model's name is that of a deployment."""

    home = ""  # each resource has an address of its own

    def url(self, base: str, model: Model) -> str:
        root = base.removesuffix("/chat/completions")
        if "/deployments/" not in root:
            root = root.removesuffix("/v1").removesuffix("/openai") + "/openai"
            root += f"/deployments/{quote(model.name, safe='')}" if model.api_version else "/v1"
        query = f"?{urlencode({'api-version': model.api_version})}" if model.api_version else ""
        return f"{root}/chat/completions{query}"

    def headers(self, key: str | None) -> dict[str, str]:
        return {"api-key": key} if key else {}


def _sent(message: Object) -> Object:
    """Return a message as the server takes it."""
    sent = {k: v for k, v in message.items() if k not in (OPENAI_CONTENT, RESPONSES_OUTPUT)}
    if OPENAI_CONTENT in message:
        sent["content"] = message[OPENAI_CONTENT]
    if calls := message.get("tool_calls"):
        sent["tool_calls"] = [
            call | {"function": f | {"arguments": arguments_text(f.get("arguments"))}}
            if (f := call.get("function"))
            else call
            for call in calls
        ]
    return sent


def _tokens(usage: Object) -> tuple[int | None, int | None]:
    """Return the tokens in and out. Gemini counts its thinking in the total alone."""
    read, written, total = (
        token_count(usage.get(f"{kind}_tokens")) for kind in ("prompt", "completion", "total")
    )
    if read is not None and total is not None and total - read > (written or 0):
        written = total - read
    return read, written


def _reasoning(said: Object) -> str:
    """Return a message's reasoning, from the first of the places in which servers put it."""
    parts = [b for b in blocks_of(said.get("content")) if b["type"] == "thinking"]
    details = said.get("reasoning_details") or ()
    places = (
        said.get("reasoning_content"),
        said.get("reasoning"),
        "".join(text_in(part.get("thinking") or "") for part in parts),
        "".join(detail.get("text") or detail.get("summary") or "" for detail in details),
    )
    return next((text for text in places if text and isinstance(text, str)), "")


def _logprobs(choice: Object) -> list[TokenLogprob] | None:
    given = choice.get("logprobs")
    return logprobs_of(given.get("content")) if isinstance(given, dict) else None


def _listed(deltas: list[Object], key: str) -> list[Object]:
    return [piece for delta in deltas for piece in delta.get(key) or ()]


def _streamed_calls(pieces: list[Object]) -> list[Object]:
    """Join the pieces of each call. Gemini sends whole calls, which no index tells apart."""
    calls: list[list[Object]] = []
    latest: dict[Json, list[Object]] = {}
    for piece in pieces:
        index, named = piece.get("index"), (piece.get("function") or {}).get("name")
        call = latest.get(index)
        if call is None or (named and (index is None or piece.get("id") not in _ids(call))):
            calls.append(call := [])
            latest[index] = call
        call.append(piece)
    return [merged(call, {"arguments"}) for call in calls]


def _ids(call: list[Object]) -> tuple[Json, ...]:
    """Return the ids that a further piece of `call` may have."""
    return None, "", call[0].get("id")


def _streamed_details(pieces: list[Object]) -> list[Object]:
    """Join OpenRouter's pieces of reasoning. An encrypted one comes whole."""
    details: list[list[Object]] = []
    previous = None
    for piece in pieces:
        place = piece.get("type"), piece.get("index")
        if place != previous or "data" in piece:
            details.append([])
        details[-1].append(piece)
        previous = place
    return [merged(detail, _IN_PIECES) for detail in details]
