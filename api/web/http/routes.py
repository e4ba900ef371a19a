"""Putting the API and the guards on an app."""

from fastapi import FastAPI, Response
from msgspec import Struct

from ledger.api.use_cases.running import Running
from ledger.api.web.following import Follower
from ledger.api.web.http import reading, writing
from ledger.api.web.http.access import Access
from ledger.api.web.http.errors import add_refusals
from ledger.api.web.http.exports import SafeExports
from ledger.api.web.http.guard import Guard
from ledger.api.web.http.openapi import Routes, as_json


class Index(Struct):
    openapi: str | None
    writable: bool
    routes: dict[str, str]


def add_api(app: FastAPI, study: Running, follower: Follower, access: Access) -> None:
    """The routes under /api, and the middleware for the whole app. Only writes use `study`."""
    routes = Routes(app, access)

    @routes.get("/api", Index)
    def get_index() -> Response:
        """The routes."""
        listed = {
            f"{method.upper()} {path}": operation["description"]
            for path, methods in document["paths"].items()
            for method, operation in methods.items()
        }
        return as_json(Index(app.openapi_url, access.writable, listed))

    reading.add_results(routes, follower)
    reading.add_events(routes, follower)
    reading.add_proofs(routes, follower)
    writing.add_writes(routes, study, follower, access)
    document = routes.describe()
    add_refusals(app, study.log)
    app.add_middleware(SafeExports)
    app.add_middleware(Guard, access=access)
