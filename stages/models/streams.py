"""Streamed replies: reading recorded server-sent events, and joining what came in pieces.

Released dialects call these, so what a function here returns never changes.
"""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from ledger.stages.models.messages import UnfinishedReplyError
from ledger.stages.models.parts import Object, blocks_of
from ledger.strictjson import Json


def is_event_stream(text: str) -> bool:
    return re.match(r"\ufeff?\s*(data|event|id|retry)?:", text) is not None


@dataclass(frozen=True)
class EventStream:
    events: list[Object]  # the data of each
    done: bool  # whether it has OpenAI's closing [DONE]

    @classmethod
    def parse(cls, text: str) -> "EventStream":
        """Raises ValueError for an event that is no JSON object, as one that was cut is not."""
        events, done = [], False
        # Only these end a line. `splitlines` would also break at characters that JSON may hold.
        for event in re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).split("\n\n"):
            lines = (line[5:] for line in event.split("\n") if line.startswith("data:"))
            if (data := "\n".join(lines).strip()) == "[DONE]":
                done = True
            elif data:
                events.append(streamed_object(data))
        return cls(events, done)

    def of_type(self, *types: str) -> list[Object]:
        return [event for event in self.events if event.get("type") in types]


def streamed_object(data: str) -> Object:
    """Return one piece of a stream. Raises ValueError unless it is a whole JSON object."""
    try:
        piece = json.loads(data)
    except ValueError:
        raise UnfinishedReplyError from None
    if not isinstance(piece, dict):
        raise ValueError("it does not have a reply's shape (expected an object)")
    return piece


def merged(pieces: Iterable[Object], appended: Collection[str] = ()) -> Object:
    """Return pieces as one object. Keys in `appended` are joined, and others take the latest."""
    values = defaultdict[str, list[Json]](list)
    for piece in pieces:
        for key, value in piece.items():
            if value is not None:
                values[key].append(value)
    whole: Object = {}
    for key, found in values.items():
        if all(isinstance(value, dict) for value in found):
            whole[key] = merged(found, appended)
        elif key not in appended:
            whole[key] = next((value for value in reversed(found) if value), found[-1])
        elif all(isinstance(value, str) for value in found):
            whole[key] = "".join(found)
        else:  # Mistral sends its thinking as lists of parts, and then its answer as strings
            whole[key] = [block for value in found for block in blocks_of(value)]
    return whole
