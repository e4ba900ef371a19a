"""What FastAPI needs to write the OpenAPI document: errors, and the schemas of msgspec's types."""

from collections.abc import Mapping
from typing import Any

import msgspec
from fastapi import FastAPI
from pydantic import BaseModel

JSON = "application/json"
_MEANINGS = {
    400: "The Host is not this server's, or the body is not JSON",
    401: "The token is missing, weak or unknown",
    403: "Writing is off, the token has another scope, or the Origin is another site",
    404: "There is no such thing",
    409: "The log does not verify, the key has other content, or the stage is busy",
    413: "The body is too large",
    415: "The body has another type",
    422: "A value cannot be used",
    507: "The disk is full, or refused",
}


class ErrorBody(BaseModel):
    detail: str


def error_responses(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """Describe these statuses for the OpenAPI document."""
    return {status: {"model": ErrorBody, "description": _MEANINGS[status]} for status in statuses}


class MsgspecApp(FastAPI):
    """An app whose routes are described by `returns` and `accepts`."""

    def openapi(self) -> dict[str, Any]:
        """Return FastAPI's document, with each schema's definitions moved to its components."""
        document = super().openapi()
        for operation in (each for path in document["paths"].values() for each in path.values()):
            for body in operation.get("requestBody", {}), operation["responses"]["200"]:
                for content in body.get("content", {}).values():
                    document["components"]["schemas"] |= content["schema"].pop("$defs", {})
        return document


def returns(kind: object, *errors: int, media: str = JSON) -> dict[int | str, dict[str, Any]]:
    """Return a route's `responses`: a body of this type, or one of these error statuses."""
    return {200: {"content": {media: {"schema": _schema(kind)}}}, **error_responses(*errors)}


def accepts(kinds: Mapping[str, object]) -> dict[str, Any]:
    """Return the `openapi_extra` of a route that parses its own body, given by media type."""
    content = {media: {"schema": _schema(kind)} for media, kind in kinds.items()}
    return {"requestBody": {"required": True, "content": content}}


def _schema(kind: object) -> dict[str, Any]:
    if kind is bytes:  # a file, where msgspec would describe base64 in JSON
        return {"type": "string", "format": "binary"}
    return msgspec.json.schema(kind, ref_template="#/components/schemas/{name}")
