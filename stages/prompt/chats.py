"""The chat messages and images that an item carries, in the form of Chat Completions."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from ledger import InputError
from ledger.stages.inputs.rows import cell_named
from ledger.stages.inputs.text import choices
from ledger.strictjson import Json

Message = dict[str, Json]
ImageUrl = Callable[[str], str]  # from an image's path to its data URL

_ROLES = "system", "developer", "user", "assistant", "tool"


def messages_in(fields: dict[str, Json], column: str, url_of: ImageUrl) -> list[Message]:
    """Return the messages in a column, which holds a list or, as in a CSV file, the JSON of one."""
    if (found := cell_named(fields, column)) is None:
        raise InputError(f"it has no column {column!r}{choices(column, fields)}")
    value = _listed(fields[found])
    if not isinstance(value, list) or not value:
        raise InputError(f"{column}: expected a list of messages, found {value!r:.60}")
    return [_message(one, f"{column}[{n}]", url_of) for n, one in enumerate(value, 1)]


def images_in(fields: dict[str, Json], columns: Sequence[str], url_of: ImageUrl) -> Iterator[Json]:
    """Yield a part for each image in these columns. A cell may hold one, a list, or none."""
    for column in filter(None, (cell_named(fields, column) for column in columns)):
        value = _listed(fields[column])
        for image in value if isinstance(value, list) else [value]:
            if image not in (None, ""):
                yield _image(image, column, url_of)


def with_images(messages: list[Message], images: list[Json]) -> list[Message]:
    """Return the messages with images before the text of the user's last turn."""
    if not images:
        return messages
    last = max((n for n, message in enumerate(messages) if message["role"] == "user"), default=None)
    if last is None:
        raise InputError("its images need a message whose role is user")
    turn = messages[last] | {"content": [*images, *_parts(messages[last]["content"])]}
    return [*messages[:last], turn, *messages[last + 1 :]]


def with_system(messages: list[Message], system: str | None) -> list[Message]:
    """Return the messages after a system prompt. It joins their own, since servers refuse two."""
    if not system:
        return messages
    match messages:
        case [{"role": "system", "content": str(own)} as first, *rest]:
            return [first | {"content": f"{system}\n\n{own}"}, *rest]
    return [{"role": "system", "content": system}, *messages]


def _listed(value: Json) -> Json:
    if isinstance(value, str) and value.lstrip().startswith("["):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return value


def _parts(content: Json) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _without_nulls(value: Json) -> Json:
    """Drop the nulls with which Parquet gives every object in a column the same keys."""
    return {k: v for k, v in value.items() if v is not None} if isinstance(value, dict) else value


def _message(given: Json, place: str, url_of: ImageUrl) -> Message:
    match message := _without_nulls(given):
        case {"role": str(role)} if role not in _ROLES:
            raise InputError(f"{place}: there is no role {role!r:.60}{choices(role, _ROLES)}")
        case {"role": str(), "content": str()}:
            return dict(message)
        case {"role": str(), "content": [_, *_] as parts}:
            return {**message, "content": [_part(part, place, url_of) for part in parts]}
        case {"role": "assistant", "tool_calls": [_, *_]} if "content" not in message:
            return {"content": "", **message}
    raise InputError(f"{place}: expected a message with a role and content, found {given!r:.60}")


def _part(given: Json, place: str, url_of: ImageUrl) -> Json:
    match part := _without_nulls(given):
        case {"type": "text", "text": str()}:
            return part
        case {"type": "image_url", "image_url": image} | {"type": "image", "image": image}:
            return _image(image, place, url_of)
    raise InputError(f"{place}: expected a part of type text or image_url, found {given!r:.60}")


def _image(given: Json, place: str, url_of: ImageUrl) -> Json:
    image = _without_nulls(given) if isinstance(given, dict) else {"url": given}
    if not isinstance(url := image.get("url"), str):
        raise InputError(f"{place}: expected the path of an image, found {given!r:.60}")
    if url.startswith(("http://", "https://")):
        raise InputError(f"{place}: {url:.80} cannot be frozen; save the image, and give its path")
    if not url.startswith("data:image/"):
        url = url_of(url.strip())
    return {"type": "image_url", "image_url": image | {"url": url}}
