"""Lenient access to other tools' JSON, where a value of the wrong type counts as absent."""

from ledger.strictjson import Json

Object = dict[str, Json]


def at(value: Json, *keys: str) -> Json:
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def text(value: Json) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: Json) -> Object:
    return value if isinstance(value, dict) else {}


def objects(value: Json) -> list[Object]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def exit_code(value: Json) -> int | None:
    return value if type(value) is int and abs(value) < 1 << 32 else None


def words(content: Json) -> str:
    """Return the text of a message, which is a string, a part or a list of parts."""
    if isinstance(content, str):
        return content
    parts = content if isinstance(content, list) else [content]
    texts = (part.get("text") if isinstance(part, dict) else part for part in parts)
    return "\n".join([part for part in texts if isinstance(part, str)])
