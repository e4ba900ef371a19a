"""The log as tables to browse. They live outside it, and are made from verified bytes."""

import tomllib
from importlib.resources import files

from ledger.audit.projections.database import Projection
from ledger.strictjson import Json

__all__ = ["Projection", "metadata"]


def metadata() -> dict[str, Json]:
    """Return Datasette's metadata for this database: `tables` with columns, and `queries`."""
    return tomllib.loads(files(__name__).joinpath("metadata.toml").read_text("utf-8"))
