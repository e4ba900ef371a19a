"""Events as the API gives them."""

from collections.abc import Iterable

import msgspec
from msgspec import UNSET, Struct, UnsetType

from ledger import VerificationError, events, merkle
from ledger.strictjson import Json

PAGE_BYTES = 4 << 20


class ApiEvent(Struct, omit_defaults=True):
    """An event. If its bytes cannot be read, it has `problem` and `body` in place of its fields."""

    seq: int
    hash: str
    prev: str | UnsetType = UNSET
    time: str | UnsetType = UNSET
    type: str | UnsetType = UNSET
    key: str | None = None
    by: str | None = None
    blobs: dict[str, str] = {}
    data: Json = UNSET
    body: bytes | UnsetType = UNSET
    problem: str | UnsetType = UNSET

    @classmethod
    def of(cls, seq: int, body: bytes | None, *, exact: bool = False) -> "ApiEvent":
        body = body or b""
        digest = merkle.leaf_hash(body).hex()
        try:
            event = events.parse(seq, body)
            _ = event.data  # only then is it known to be JSON
        except VerificationError as error:
            return cls(seq, digest, body=body, problem=error.problems[0].message)
        fields = msgspec.structs.asdict(event)
        fields.update(seq=seq, body=body if exact else UNSET)
        return cls(hash=digest, data=fields.pop("raw_data"), **fields)


class EventPage(Struct):
    """A page of events. `next` is the following page's `start`; at `size`, ask again later."""

    verified: bool
    size: int
    next: int
    events: list[ApiEvent]


def first_page(rows: Iterable[tuple[int, bytes | None]], limit: int, exact: bool) -> list[ApiEvent]:
    """Return the events that fit in a page: at least one, so that a cursor always moves on."""
    entries, total = list[ApiEvent](), 0
    for seq, body in rows:
        total += len(body or b"")
        if entries and (len(entries) == limit or total > PAGE_BYTES):
            break
        entries.append(ApiEvent.of(seq, body, exact=exact))
    return entries
