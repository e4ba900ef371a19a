"""Request bodies: bounded before they are parsed, and parsed strictly."""

import json
from collections import Counter
from collections.abc import Collection
from typing import TypeVar

import msgspec
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from ledger import InputError, strictjson
from ledger.strictjson import Json

JSON = "application/json"
JSON_BYTES = 4 << 20
FILE_BYTES = 64 << 20
_ENVELOPE = 3  # levels around the data of an event in a batch

T = TypeVar("T")


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def receive(request: Request, types: Collection[str], limit: int) -> bytes:
    if (found := media_type(request)) not in types:
        raise HTTPException(
            415, f"expected the Content-Type {' or '.join(types)}, found {found!r:.80}"
        )
    if request.headers.get("content-encoding", "identity") != "identity":
        raise HTTPException(415, "send the body with no Content-Encoding")
    too_large = HTTPException(413, f"the body has over {limit:,} bytes; send it in parts")
    declared, body = request.headers.get("content-length", ""), bytearray()
    if declared.isdecimal() and float(declared) > limit:
        raise too_large
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > limit:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return bytes(body)


def parse(body: bytes, kind: type[T]) -> T:
    try:
        value = json.loads(body.decode("utf-8-sig"), object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise HTTPException(400, f"the body is not JSON in UTF-8: {error}") from None
    except RecursionError:
        raise InputError("the body is nested too many levels deep") from None
    except ValueError:
        raise InputError("the body has an integer of over 4,000 digits; send it as text") from None
    try:
        return msgspec.convert(strictjson.plain(value, "body", -_ENVELOPE), kind)
    except msgspec.ValidationError as error:
        raise InputError(f"the body: {error}") from None


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(unique := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the body has the key {key!r:.80} twice in one object")
    return unique
