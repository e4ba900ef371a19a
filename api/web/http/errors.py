"""Error responses under /api, which all have one JSON shape."""

from collections.abc import Mapping, Sequence
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from ledger import InputError, LedgerError, Log, StorageError
from ledger.store import FILE_NAME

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


def error_response(status: int, detail: str, headers: Mapping[str, str] | None = None) -> Response:
    detail = detail[:5000].encode(errors="backslashreplace").decode()  # it may quote the request
    return JSONResponse({"detail": detail}, status, headers)


def add_error_handlers(app: FastAPI, log: Log, routes: Sequence[BaseRoute]) -> None:
    """Answer errors in JSON, and with 404 or 405 whatever under /api is not among `routes`."""

    async def refuse(request: Request, error: Exception) -> Response:
        match error:
            case HTTPException():
                return error_response(error.status_code, error.detail, error.headers)
            case RequestValidationError():
                causes = (f"{' '.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
                return error_response(422, "; ".join(causes))
            case OSError():
                return error_response(507, f"the server's disk refused: {error.strerror}")
            case InputError():
                return error_response(422, str(error))
        status = 507 if isinstance(error, StorageError) else 409
        return error_response(status, str(error).replace(log.store.name, FILE_NAME))

    for kind in HTTPException, RequestValidationError, OSError, LedgerError:
        app.add_exception_handler(kind, refuse)
    unknown = _UnknownRoute(routes)
    app.router.routes.extend(Route(path, unknown) for path in ("/api", "/api/{rest:path}"))


class _UnknownRoute:
    """The 404 or 405 answer. It is an ASGI app, since a function takes only listed methods."""

    def __init__(self, routes: Sequence[BaseRoute]) -> None:
        self._routes = [route for route in routes if isinstance(route, Route)]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        here = (route for route in self._routes if route.path_regex.match(path))
        if allowed := ", ".join(sorted({m for route in here for m in route.methods or ()})):
            cause = f"{path} takes {allowed}, and not {scope['method']}"
            raise HTTPException(405, cause, {"Allow": allowed})
        raise HTTPException(404, f"there is no route {path!r:.200}; /api lists them")
