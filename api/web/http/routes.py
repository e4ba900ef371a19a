from fastapi import FastAPI

from api.web.following import Follower
from api.web.http.access import Access
from ledger import Log


def add_api(app: FastAPI, log: Log, follower: Follower, access: Access) -> None:
    """The routes under /api, and the middleware for the whole app."""
