"""Describing routes whose bodies are msgspec's types, of which FastAPI knows nothing."""

from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import version
from typing import Any, TypeVar

import msgspec
from fastapi import FastAPI, Response

from ledger.api.web.http.access import Access
from ledger.api.web.http.bodies import JSON
from ledger.api.web.http.errors import MEANINGS, Refusal
from ledger.api.web.http.tokens import Scope

Endpoint = TypeVar("Endpoint", bound=Callable[..., Response])

_SCHEMES = {
    "bearer": {"type": "http", "scheme": "bearer", "description": "From `ledger token`."},
    "basic": {"type": "http", "scheme": "basic", "description": "The token as the password."},
}


def as_json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type=JSON)


class Routes:
    """Adds routes to an app, and their types to its OpenAPI document."""

    def __init__(self, app: FastAPI, access: Access) -> None:
        self._app, self._access = app, access
        self._operations: list[tuple[str, str, dict[str, Any]]] = []
        self._schemas: list[tuple[object, dict[str, Any]]] = []  # `describe` fills each in

    def get(
        self, path: str, gives: object, *refusals: int, media: str = JSON
    ) -> Callable[[Endpoint], Endpoint]:
        statuses = 400, *refusals, *[401] * self._access.private
        return self._add("get", path, {"responses": self._responses(gives, media, statuses)})

    def post(
        self, path: str, scope: Scope, takes: Mapping[str, object], gives: object, *refusals: int
    ) -> Callable[[Endpoint], Endpoint]:
        statuses = 400, 401, 403, 409, 413, 415, 422, 507, *refusals
        operation = {
            "requestBody": {"required": True, "content": self._content(takes)},
            "responses": self._responses(gives, JSON, statuses),
            "tags": [scope],
        }
        return self._add("post", path, operation)

    def describe(self) -> dict[str, Any]:
        """Complete the document, once every route is there."""
        kinds = [kind for kind, _ in self._schemas]
        schemas, components = msgspec.json.schema_components(
            kinds, ref_template="#/components/schemas/{name}"
        )
        for (_, place), schema in zip(self._schemas, schemas, strict=True):
            place.update(schema)
        document = self._app.openapi()  # which the app keeps, and serves
        document["info"] |= {
            "version": version("prereg-ledger"),
            "description": "A write needs a token with the scope that its tag names.",
        }
        document["components"] = {"schemas": components, "securitySchemes": _SCHEMES}
        for method, path, operation in self._operations:
            if method == "post" or self._access.private:
                operation["security"] = [{scheme: []} for scheme in _SCHEMES]
            document["paths"][path][method] |= operation
        self._app.openapi = lambda: document  # type: ignore[method-assign]
        return document

    def _add(
        self, method: str, path: str, operation: dict[str, Any]
    ) -> Callable[[Endpoint], Endpoint]:
        def add(endpoint: Endpoint) -> Endpoint:
            name = endpoint.__name__
            self._app.add_api_route(path, endpoint, methods=[method.upper()], operation_id=name)
            self._operations.append((method, path, operation))
            return endpoint

        return add

    def _responses(self, gives: object, media: str, statuses: Sequence[int]) -> dict[str, Any]:
        refused = self._content({JSON: Refusal})
        return {"200": {"description": "Done", "content": self._content({media: gives})}} | {
            str(status): {"description": MEANINGS[status], "content": refused}
            for status in sorted(statuses)
        }

    def _content(self, kinds: Mapping[str, object]) -> dict[str, Any]:
        """`bytes` stands for a file."""
        content: dict[str, Any] = {}
        for media, kind in kinds.items():
            schema = {"type": "string", "format": "binary"} if kind is bytes else {}
            content[media] = {"schema": schema}
            if kind is not bytes:
                self._schemas.append((kind, schema))
        return content
