"""Request bodies: bounded before they are parsed, and parsed strictly."""

from collections.abc import Collection
from typing import TypeVar

import msgspec
from fastapi import HTTPException, Request
from starlette.requests import ClientDisconnect

from ledger import InputError, strictjson
from ledger.stages.inputs.json_text import UNIQUE_KEYS, JsonSyntaxError, parse_json

JSON = "application/json"
JSON_BYTES = 4 << 20
FILE_BYTES = 64 << 20
_ENVELOPE = 3  # levels around the data of an event in a batch

T = TypeVar("T")


def media_type(request: Request) -> str:
    return request.headers.get("content-type", "").partition(";")[0].strip().lower()


async def receive(request: Request, types: Collection[str], limit: int) -> bytes:
    """Return a request's body, if it has one of these media types and at most `limit` bytes."""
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
    """Return a JSON body as an instance of `kind`."""
    try:
        value = parse_json("the body", body.decode("utf-8-sig"), UNIQUE_KEYS)
    except (JsonSyntaxError, UnicodeDecodeError) as error:
        cause = str(error).removeprefix("the body, ")
        raise HTTPException(400, f"the body is not JSON in UTF-8: {cause}") from None
    try:
        return msgspec.convert(strictjson.plain(value, "body", -_ENVELOPE), kind)
    except msgspec.ValidationError as error:
        raise InputError(f"the body: {error}") from None
