"""Asking for a JSON object, and reading one."""

import json

from ledger import InputError, strictjson
from ledger.stages.models.messages import Reply
from ledger.strictjson import Json


def closed_object(properties: dict[str, Json]) -> dict[str, Json]:
    """A JSON Schema in the form that OpenAI's strict mode demands."""
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


def json_reply(reply: Reply) -> dict[str, Json]:
    """Raises ValueError, with a few words on why, unless the whole reply is one JSON object."""
    if reply.finish != "stop":
        raise ValueError(reply.finish)
    text = reply.text.strip().removeprefix("```json").removeprefix("```").removesuffix("```")
    try:
        body = strictjson.plain(json.loads(text), "the reply")
    except (ValueError, RecursionError, InputError):
        raise ValueError("not JSON") from None
    if not isinstance(body, dict):
        raise ValueError("not in the layout asked for")
    return body
