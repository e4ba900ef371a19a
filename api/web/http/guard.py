"""Middleware that checks each request's host, origin and token, and adds security headers."""

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from ledger.api.web.http.access import Access
from ledger.api.web.http.errors import error_response

_POLICY = (
    "default-src 'self'; img-src 'self' data:; style-src 'self' 'unsafe-inline'; "
    "object-src 'none'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; "
    "script-src 'self'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Referrer-Policy": "no-referrer",
    "Cross-Origin-Resource-Policy": "same-origin",
}


def is_api(path: str) -> bool:
    return path == "/api" or path.startswith("/api/")


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        if scope["type"] != "http":
            return await send({"type": "websocket.close"})
        path, respond = scope["path"], self._app

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Datasette capitalises some names, which would then be sent twice.
                message["headers"] = [(name.lower(), value) for name, value in message["headers"]]
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                if is_api(path):
                    headers["Cache-Control"] = "no-store"
            await send(message)

        try:
            self._check(scope["method"], path, Headers(scope=scope))
        except HTTPException as error:
            respond = (
                error_response(error.status_code, error.detail, error.headers)
                if is_api(path)
                else PlainTextResponse(error.detail, error.status_code, error.headers)
            )
        return await respond(scope, receive, send_guarded)

    def _check(self, method: str, path: str, headers: Headers) -> None:
        host, reading = ", ".join(headers.getlist("host")), method in ("GET", "HEAD")
        if not self._access.answers_to(host):
            raise HTTPException(
                400, f"this server does not answer to the Host {host!r:.80}; see --allow-host"
            )
        origin, own = headers.get("origin"), (f"http://{host.lower()}", f"https://{host.lower()}")
        if not reading and origin is not None and origin.lower() not in own:
            raise HTTPException(403, f"a page of another Origin, {origin!r:.80}, may not write")
        if self._access.private:
            # Browsers prompt only for Basic.
            self._access.identify(headers.get("authorization"), "Basic")
        if not reading and not is_api(path):  # so nothing but the API ever reads a body
            raise HTTPException(405, "the site is read-only", {"Allow": "GET, HEAD"})
