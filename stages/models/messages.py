"""Requests and replies, in one shape for every API."""

from dataclasses import dataclass, field
from typing import Literal

from ledger import LedgerError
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


class NoReplyError(LedgerError):
    """One call got no reply, though other calls may."""

    def __init__(self, model: str, message: str, *, rejected: bool = False) -> None:
        super().__init__(message)
        self.model = model
        self.rejected = rejected  # the server blamed the request, and not itself
