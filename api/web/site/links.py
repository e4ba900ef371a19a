"""The addresses of the pages. Names are tilde-encoded, which leaves no slash or dot in them."""

from urllib.parse import urlencode

from datasette.utils import tilde_encode


def with_query(path: str, /, **query: object) -> str:
    given = {key: value for key, value in query.items() if value is not None}
    return f"{path}?{urlencode(given, errors='backslashreplace')}" if given else path


def stage(name: str, /, *parts: object, **query: object) -> str:
    path = "/".join(tilde_encode(str(part)) for part in ("stages", name, *parts))
    return with_query(f"/{path}", **query)


def blob(ref: str) -> str:
    return f"/blobs/{tilde_encode(ref)}"


def runs(stage: str | None, /, **query: object) -> str:
    """Return the address of a stage's runs, or with no stage, of the observed runs."""
    return with_query("/runs", stage=stage, **query)


def table(name: str, /, **filters: object) -> str:
    return with_query(f"/study/{name}", **filters)
