"""FastAPI in front, and Datasette over the projection behind it."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI

from ledger.api.use_cases.running import Running
from ledger.api.web import site
from ledger.api.web.following import Follower
from ledger.api.web.http.access import Access
from ledger.api.web.http.routes import add_api
from ledger.audit.verify.trust import TrustAnchors


def create_app(
    study: Running,
    scratch: Path,
    access: Access | None = None,
    anchors: TrustAnchors | None = None,
    *,
    warm: bool = False,
) -> tuple[FastAPI, Follower]:
    """The site and the API of a study or bundle. Its projection goes in `scratch`."""
    follower = Follower(study.log, database := scratch / "study.db", anchors)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        follower.close()

    app = FastAPI(
        title="ledger",
        openapi_url="/api/openapi.json",
        docs_url=None,
        redoc_url=None,
        lifespan=lifespan,
    )
    add_api(app, study, follower, access or Access())
    # At the root and last: under a prefix, Datasette writes the prefix twice into its links.
    app.mount("/", site.create(follower, database, warm=warm))
    return app, follower
