"""The routes that write. Each checks the token before it takes the body."""

from collections.abc import Awaitable, Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from fastapi import APIRouter, Depends, HTTPException, Query, Request, Response
from msgspec import Meta, Struct
from pydantic import BaseModel, Field

from ledger import Event, InputError
from ledger.api.use_cases.running import ImportResult, Running
from ledger.api.web.following import Follower
from ledger.api.web.http import bodies
from ledger.api.web.http.access import Access
from ledger.api.web.http.bodies import JSON
from ledger.api.web.http.entries import ApiEvent
from ledger.api.web.http.openapi import accepts, returns
from ledger.api.web.http.reading import as_json, or_not_found, verified
from ledger.api.web.http.tokens import Scope
from ledger.events import Draft
from ledger.stages.events.log import StudyLog
from ledger.strictjson import Json

# None is a type that a page of another site can send without asking first.
_FILE_NAMES = {
    JSON: "results.json",
    "application/x-ndjson": "results.jsonl",
    "text/csv": "results.csv",
    "text/tab-separated-values": "results.tsv",
    "application/octet-stream": "results",
}

Key = Annotated[
    str, Meta(min_length=1, max_length=1000, description="The same key again appends nothing.")
]


class NewEvent(Struct, forbid_unknown_fields=True):
    type: Annotated[str, Meta(description="Not one that starts `ledger.`", examples=["lab.note"])]
    data: Json
    key: Key | None = None


class EventBatch(Struct, forbid_unknown_fields=True):
    events: Annotated[list[NewEvent], Meta(min_length=1, max_length=10_000)]


class AppendedEvents(Struct):
    events: list[ApiEvent]


class NewFlag(Struct, forbid_unknown_fields=True):
    """A flag to raise on a stage, a trial (by the start of its id) or an event."""

    reason: Annotated[str, Meta(pattern=r"\S", max_length=10_000)]
    stage: str | None = None
    trial: str | None = None
    event: int | None = None
    key: Key | None = None


class ImportQuery(BaseModel, extra="forbid"):
    """The options of `ledger import`."""

    name: str | None = Field(None, pattern=r"^\w[\w .+-]{0,99}$", description="Of the file.")
    set: list[str] = Field([], description="FACTOR=LEVEL, for a factor that the file lacks.")
    first_repeat: int | None = Field(None, ge=0, le=1)
    encoding: str | None = None
    decimal: Literal[".", ","] | None = None
    timezone: str | None = None
    time_column: str | None = None


@dataclass(frozen=True)
class AuthorizedBody:
    by: str
    media: str
    body: bytes


def add_writes(router: APIRouter, study: Running, follower: Follower, access: Access) -> None:
    log = study.log

    def post(
        path: str, scope: Scope, takes: Mapping[str, object], gives: object, *errors: int
    ) -> Callable[[Callable[..., Response]], object]:
        body, responses = accepts(takes), returns(gives, *errors)
        return router.post(path, tags=[scope], openapi_extra=body, responses=responses)

    def sent_by(
        scope: Scope, types: Collection[str] = (JSON,), limit: int = bodies.JSON_BYTES
    ) -> Callable[[Request], Awaitable[AuthorizedBody]]:
        async def receive(request: Request) -> AuthorizedBody:
            token = access.writer(request.headers.get("authorization"), scope)
            if "idempotency-key" in request.headers:  # ignoring it would let a retry append twice
                raise InputError("an idempotency key goes in the body, as `key`, not in a header")
            body = await bodies.receive(request, types, limit)
            return AuthorizedBody(token.name, bodies.media_type(request), body)

        return receive

    def append(new: Sequence[NewEvent], by: str, place: str) -> list[ApiEvent]:
        drafts = []
        for index, event in enumerate(new):
            try:
                drafts.append(replace(Draft.custom(event.type, event.data, event.key), by=by))
            except InputError as error:
                raise InputError(f"{place.format(index)}: {error}") from None
        verified(follower.current())
        events = []
        with log.writer.transaction() as transaction:
            for draft in drafts:
                with _conflicts(log, draft.key):
                    events.append(transaction.add(draft))
        return [entry(event) for event in events]

    def entry(event: Event) -> ApiEvent:
        return ApiEvent.of(event.seq, log.store.body(event.seq))

    @post("/api/events", "runner", {JSON: NewEvent}, ApiEvent)
    def append_event(sent: Annotated[AuthorizedBody, Depends(sent_by("runner"))]) -> Response:
        """Append one event, durably."""
        return as_json(append([bodies.parse(sent.body, NewEvent)], sent.by, "body")[0])

    @post("/api/batches", "runner", {JSON: EventBatch}, AppendedEvents)
    def append_events(sent: Annotated[AuthorizedBody, Depends(sent_by("runner"))]) -> Response:
        """Append several events: all or none."""
        batch = bodies.parse(sent.body, EventBatch)
        return as_json(AppendedEvents(append(batch.events, sent.by, "body.events[{}]")))

    files = dict.fromkeys(_FILE_NAMES, bytes) | {JSON: list[dict[str, Json]] | dict[str, Json]}

    @post("/api/stages/{stage}/results", "runner", files, ImportResult, 404)
    def submit_results(
        stage: str,
        reading: Annotated[ImportQuery, Query()],
        sent: Annotated[AuthorizedBody, Depends(sent_by("runner", _FILE_NAMES, bodies.FILE_BYTES))],
    ) -> Response:
        """Import results, as `ledger import` does. Rows already recorded are skipped."""
        verified(follower.current())
        options = reading.model_dump(exclude={"name", "set"})
        name = reading.name or _FILE_NAMES[sent.media]
        with log.store.lock:  # requests wait for each other, and do not find the stage busy
            with or_not_found():
                log.history().stage(stage)
            done = study.import_results(
                stage, name, levels=reading.set, content=sent.body, by=sent.by, **options
            )
        return as_json(done)

    flag = Annotated[NewFlag, Meta(examples=[{"event": 0, "reason": "Whose key is this?"}])]

    @post("/api/flags", "auditor", {JSON: flag}, ApiEvent)
    def raise_flag(sent: Annotated[AuthorizedBody, Depends(sent_by("auditor"))]) -> Response:
        """Raise a flag, as `ledger flag` does, with the token's name as the author."""
        new = bodies.parse(sent.body, NewFlag)
        about = new.stage, new.trial, new.event
        if about == (None, None, None):
            raise InputError("say what to flag, with `stage`, `trial` or `event`")
        verified(follower.current())
        with _conflicts(log, new.key):
            event = study.flag_event(sent.by, new.reason, *about, key=new.key, by=sent.by)
        return as_json(entry(event))


@contextmanager
def _conflicts(log: StudyLog, key: str | None) -> Iterator[None]:
    """Turn an InputError into a 409 if the idempotency key is taken, and so by other content."""
    try:
        yield
    except InputError as error:
        if key is not None and log.store.with_key(key):
            raise HTTPException(409, str(error)) from None
        raise
