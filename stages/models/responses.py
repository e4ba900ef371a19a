"""OpenAI's Responses API, used without state: each request holds the whole conversation."""

from dataclasses import replace

from ledger.stages.models.dialect import Dialect
from ledger.stages.models.messages import Reply, Request, UnfinishedReplyError
from ledger.stages.models.parts import (
    RESPONSES_OUTPUT,
    Object,
    arguments_text,
    bare_tool,
    image_url,
    logprobs_of,
    numbered_calls,
    reply_of,
    text_in,
    token_count,
)
from ledger.stages.models.settings import SET_BY_US, Model
from ledger.stages.models.streams import EventStream
from ledger.strictjson import Json


class Responses(Dialect):
    home = "https://api.openai.com/v1"
    reserved = SET_BY_US | {"input", "background"}

    def url(self, base: str, model: Model) -> str:
        return f"{base.removesuffix('/responses')}/responses"

    def _body(self, model: Model, request: Request) -> Object:
        body: Object = {"input": [i for m in request.messages for i in _items(m)], "store": False}
        if model.max_tokens:
            body["max_output_tokens"] = model.max_tokens
        if request.tools:
            # Unlike Chat Completions, this API takes a tool as strict unless it is told otherwise.
            plain = {"type": "function", "parameters": None, "strict": False}
            body["tools"] = [plain | t if "name" in t else t for t in map(bare_tool, request.tools)]
        if request.schema is not None:
            named = {"name": "reply", "schema": request.schema, "strict": True}
            body["text"] = {"format": {"type": "json_schema", **named}}
        return body | ({"stream": True} if model.stream else {})

    def _adapted(self, body: Object) -> Object:
        if body.pop("logprobs", None):
            body["include"] = [*body.get("include", ()), "message.output_text.logprobs"]
        return body

    def _assembled(self, stream: EventStream) -> Json:
        ends = stream.of_type("response.completed", "response.incomplete")
        if not ends or stream.of_type("error", "response.failed"):
            raise UnfinishedReplyError
        items = [event["item"] for event in stream.of_type("response.output_item.done")]
        response = ends[-1]["response"]
        return response | {"output": response.get("output") or items}

    def _reply(self, body: Json) -> Reply:
        output, status = body["output"], body.get("status") or "completed"
        if body.get("error") or status not in ("completed", "incomplete"):
            raise UnfinishedReplyError
        messages = _of_type(output, "message")
        # What a model says while it works is no part of its answer, if it gives one.
        answers = [m for m in messages if m.get("phase") != "commentary"] or messages
        parts = [part for message in answers for part in message["content"]]
        texts = _of_type(parts, "output_text")
        calls = numbered_calls(
            (call.get("call_id"), call["name"], call.get("arguments"))
            for call in _of_type(output, "function_call")
        )
        usage, reason = (
            body.get("usage") or {},
            (body.get("incomplete_details") or {}).get("reason"),
        )
        tokens = token_count(usage.get("input_tokens")), token_count(usage.get("output_tokens"))
        reply = reply_of(body, "".join(t["text"] for t in texts), calls, reason or status, tokens)
        reply.message[RESPONSES_OUTPUT] = output
        if _of_type(parts, "refusal") or reason == "content_filter":
            reply = replace(reply, finish="refused")
        elif status == "incomplete":
            reply = replace(reply, finish="truncated")
        thoughts = (
            part["text"]
            for item in _of_type(output, "reasoning")
            for part in item.get("content") or item.get("summary") or ()
        )
        logprobs = logprobs_of([entry for text in texts for entry in text.get("logprobs") or ()])
        return replace(reply, reasoning="\n\n".join(thoughts), logprobs=logprobs)


def _of_type(items: list[Object], kind: str) -> list[Object]:
    return [item for item in items if item["type"] == kind]


def _items(message: Object) -> list[Object]:
    """Return the input items that stand for one Chat Completions message."""
    if RESPONSES_OUTPUT in message:
        return _sent_back(message[RESPONSES_OUTPUT])
    role, content = message["role"], message.get("content") or ""
    if role == "assistant":
        content = text_in(content)
    elif isinstance(content, list):
        content = list(map(_part, content))
    if role == "tool":
        return [
            {"type": "function_call_output", "call_id": message["tool_call_id"], "output": content}
        ]
    calls = [
        {"type": "function_call", "call_id": call["id"], "name": call["function"]["name"]}
        | {"arguments": arguments_text(call["function"].get("arguments"))}
        for call in message.get("tool_calls") or ()
    ]
    return [{"role": role, "content": content}, *calls] if content or not calls else calls


def _sent_back(output: list[Object]) -> list[Object]:
    """Return a reply's items as the next request's, with its encrypted reasoning."""
    items = [
        item | {"arguments": arguments_text(item.get("arguments"))}
        if item["type"] == "function_call"
        else item
        for item in output
        # Without either it is only an id, which a server that stores nothing cannot find.
        if item["type"] != "reasoning" or item.get("encrypted_content") or item.get("content")
    ]
    if len(items) < len(output):  # an id would have the server look for the missing reasoning
        return [{key: value for key, value in item.items() if key != "id"} for item in items]
    return items


def _part(part: Object) -> Object:
    if part["type"] == "text":
        return {"type": "input_text", "text": part["text"]}
    if part["type"] != "image_url":
        return part
    detail = part["image_url"].get("detail") if isinstance(part["image_url"], dict) else None
    return {"type": "input_image", "image_url": image_url(part), "detail": detail or "auto"}
