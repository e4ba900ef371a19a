"""Error responses under /api, which all have one JSON shape."""

from collections.abc import Mapping, Sequence

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException
from starlette.routing import BaseRoute, Route

from ledger import InputError, LedgerError, LimitError, Log, StorageError
from ledger.store import FILE_NAME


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
            case InputError() | LimitError():
                return error_response(422, str(error))
        status = 507 if isinstance(error, StorageError) else 409
        return error_response(status, str(error).replace(log.store.name, FILE_NAME))

    async def unknown(request: Request) -> Response:
        path = request.scope["path"]
        here = (r for r in routes if isinstance(r, Route) and r.path_regex.match(path))
        if allowed := ", ".join(sorted({m for route in here for m in route.methods or ()})):
            cause = f"{path} takes {allowed}, and not {request.method}"
            raise HTTPException(405, cause, {"Allow": allowed})
        raise HTTPException(404, f"there is no route {path!r:.200}; /api lists them")

    for kind in HTTPException, RequestValidationError, OSError, LedgerError:
        app.add_exception_handler(kind, refuse)
    for path in "/api", "/api/{rest:path}":
        app.add_route(path, unknown, methods=[])  # which Starlette takes as any method
