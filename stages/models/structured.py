"""JSON Schema's types, asking a model for a JSON object, and reading one."""

from typing import TypeVar

import msgspec

from ledger import InputError, strictjson
from ledger.stages.inputs.json_text import parse_json
from ledger.stages.models.messages import Reply
from ledger.strictjson import Json

# The names that JSON Schema accepts for a value of each type, the most exact first.
JSON_TYPES = {
    str: ("string",),
    float: ("number",),
    int: ("integer", "number"),
    bool: ("boolean",),
    type(None): ("null",),
    list: ("array",),
    dict: ("object",),
}
TYPE_NAMES = [names[0] for names in JSON_TYPES.values()]
WRONG_LAYOUT = "not in the layout asked for"
T = TypeVar("T")


def closed_object(properties: dict[str, Json]) -> dict[str, Json]:
    """Return the JSON Schema of an object, in the form that OpenAI's strict mode demands."""
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def json_reply(reply: Reply) -> dict[str, Json]:
    """Return the JSON object that is the whole reply, or raise ValueError with a short reason."""
    if reply.finish != "stop":
        raise ValueError(reply.finish)
    text = reply.text.strip().removeprefix("```json").removeprefix("```").removesuffix("```")
    try:
        body = strictjson.plain(parse_json("the reply", text), "the reply")
    except InputError:
        raise ValueError("not JSON") from None
    return converted(body, dict[str, Json])


def converted(value: Json, kind: type[T]) -> T:
    """Return a part of a reply as `kind`, or raise ValueError if it has another type."""
    try:
        return msgspec.convert(value, kind)
    except msgspec.ValidationError:
        raise ValueError(WRONG_LAYOUT) from None
