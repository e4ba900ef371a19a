"""The auditor's site: a Datasette plugin."""

from pathlib import Path

from datasette.app import Datasette
from starlette.types import ASGIApp

from api.web.following import Follower


def create(follower: Follower, database: Path) -> ASGIApp:
    app: ASGIApp = Datasette([str(database)], settings={"allow_download": False}).app()
    return app
