"""The auditor's site: Datasette over the projection, with a plugin that adds the pages."""

from pathlib import Path

from datasette.app import Datasette
from datasette.plugins import pm
from starlette.types import ASGIApp

from api.web.following import Follower
from api.web.site import plugin, wording
from audit import projections

_HERE = Path(__file__).parent
_SETTINGS = {
    "allow_download": False,
    "default_cache_ttl": 0,  # a reload must show new events
    "default_page_size": 50,
    "facet_time_limit_ms": 300,
    "num_sql_threads": 6,
    "suggest_facets": False,  # it costs a scan for each column
    "truncate_cells_html": 240,
}


def create(follower: Follower, database: Path) -> ASGIApp:
    if not pm.is_registered(plugin):
        pm.register(plugin, "ledger")
    datasette = Datasette(
        [str(database)],
        metadata={"databases": {plugin.DATABASE: projections.metadata()}},
        template_dir=str(_HERE / "templates"),
        static_mounts=[("static", str(_HERE / "static"))],
        settings=_SETTINGS,
    )
    plugin.FOLLOWERS[datasette] = follower
    wording.teach(datasette.jinja_env)
    app: ASGIApp = datasette.app()
    return app
