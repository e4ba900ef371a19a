"""Asking for a JSON object, and reading one."""

from ledger import InputError, strictjson
from ledger.stages.inputs.json_text import parse_json
from ledger.stages.models.messages import Reply
from ledger.strictjson import Json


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
    if not isinstance(body, dict):
        raise ValueError("not in the layout asked for")
    return body
