"""Requests and replies, in one shape for every API."""

import json
from dataclasses import dataclass, field
from typing import Literal, TypedDict

from ledger import LedgerError
from ledger.stages.inputs.images import without_base64
from ledger.strictjson import Json

Finish = Literal["stop", "tool_calls", "truncated", "refused", "empty"]


@dataclass(frozen=True)
class Request:
    messages: list[dict[str, Json]]  # as in Chat Completions
    tools: list[dict[str, Json]] = field(default_factory=list)  # name, description, parameters
    schema: dict[str, Json] | None = None  # the JSON Schema that the reply must follow
    params: dict[str, Json] = field(default_factory=dict)  # over the model's own

    @classmethod
    def asking(cls, prompt: str, system: str | None = None, **rest: Json) -> "Request":
        opening = [{"role": "system", "content": system}] if system else []
        return cls([*opening, {"role": "user", "content": prompt}], **rest)


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: str  # as the model wrote them, which may not be JSON


class Logprob(TypedDict):
    token: str
    logprob: float | None  # llama.cpp writes null for minus infinity


class TokenLogprob(Logprob):
    top_logprobs: list[Logprob]  # the likeliest tokens at its place


@dataclass(frozen=True)
class Reply:
    text: str
    tool_calls: list[ToolCall]
    finish: Finish
    finish_reason: str | None  # the server's own word
    model: str | None  # the one that answered
    input_tokens: int | None
    output_tokens: int | None
    message: dict[str, Json]  # to append to `messages`, to go on with the conversation
    seconds: float | None = None  # as recorded
    reasoning: str = ""  # what the server gave apart from `text`; it is never scored
    logprobs: list[TokenLogprob] | None = None  # of each token, if they were asked for


def sent_messages(body: Json) -> list[dict[str, Json]]:
    """Return the messages in any API's request, each with a `role`, to show them.

    An image is shown as its type and size, and its message as one text.
    """
    system = [{"role": "system", "content": body["system"]}] if "system" in body else []
    if "messages" in body:
        messages = [*system, *body["messages"]]
    else:
        messages = [i if "role" in i else {"role": i["type"], "content": i} for i in body["input"]]
    return list(map(_with_images_described, messages))


def _with_images_described(message: dict[str, Json]) -> dict[str, Json]:
    match message:
        case {"images": [*images], "content": str(text)}:  # Ollama's, which have no type
            sizes = (f"[image, {len(str(image).rstrip('=')) * 3 // 4:,} bytes]" for image in images)
            return {"role": message["role"], "content": "\n".join([*sizes, text])}
        case {"content": [*parts]} if any(map(_image_url, parts)):
            texts = (_image_url(part) or _text(part) for part in parts)
            return message | {"content": without_base64("\n".join(texts))}
    return message


def _text(part: Json) -> str:
    match part:
        case {"text": str(text)}:
            return text
    return json.dumps(part, ensure_ascii=False)


def _image_url(part: Json) -> str | None:
    match part:
        case {"image_url": {"url": str(url)} | str(url)} | {"source": {"url": str(url)}}:
            return url
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
            return f"data:{kind};base64,{data}"
    return None


class UnfinishedReplyError(ValueError):
    """A body holds only the start of a reply, or an error in its place."""

    def __init__(self) -> None:
        super().__init__("the server failed or hung up part of the way through")


class NoReplyError(LedgerError):
    """One call got no reply, though other calls may."""

    def __init__(self, model: str, message: str, *, rejected: bool = False) -> None:
        super().__init__(message)
        self.model = model
        self.rejected = rejected  # the server blamed the request, and not itself
