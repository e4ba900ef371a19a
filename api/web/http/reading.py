"""The routes that read. They use only the follower's log, which never has a seal's key."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Annotated

import msgspec
from fastapi import APIRouter, HTTPException, Query, Response
from fastapi.responses import PlainTextResponse
from msgspec import UNSET, Struct, UnsetType
from pydantic import BaseModel, Field

from ledger import Checkpoint, InputError, VerificationError, VerifiedLog, events, merkle
from ledger.api.use_cases.verification import InclusionProof, Verification
from ledger.api.web.following import LAST_ROW, Follower, Snapshot
from ledger.api.web.http.openapi import JSON, returns
from ledger.audit.analysis.accounting import StageAccount
from ledger.audit.analysis.stage import Analysis
from ledger.audit.verdicts.results import Caveat, Decision, HypothesisResult
from ledger.proofs import Proof
from ledger.stages.inputs.text import choices
from ledger.strictjson import Json

PAGE_BYTES = 4 << 20
_TEXT = "text/plain"
_BYTES = "application/octet-stream"


class Cursor(BaseModel, extra="forbid"):
    start: int = Field(0, ge=0, le=2**53, description="The first event to give.")
    limit: int = Field(100, ge=1, le=1000, description="A page also ends at 4 MiB of events.")
    exact: bool = Field(False, description="Add `body`: the hashed bytes, in base64.")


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


class EventResponse(Struct):
    verified: bool
    event: ApiEvent


class VerdictSummary(Struct):
    """A hypothesis's decision, with its own caveats and then its stage's."""

    id: str
    decision: Decision
    confirmatory: bool
    not_confirmatory_because: list[str]
    caveat_details: list[Caveat]

    @classmethod
    def of(cls, result: HypothesisResult) -> "VerdictSummary":
        return cls(*(getattr(result, name) for name in cls.__struct_fields__))


class StageSummary(Struct):
    stage: str
    title: str
    protocol: str
    trials: StageAccount
    amendments: int
    decisions: dict[str, str]
    hypotheses: list[VerdictSummary]
    caveat_details: list[Caveat]  # of the stage and of each hypothesis

    @classmethod
    def of(cls, of: Analysis) -> "StageSummary":
        decisions: dict[str, str] = {result.id: result.decision for result in of.hypotheses}
        verdicts = decisions, list(map(VerdictSummary.of, of.hypotheses)), of.caveat_details
        return cls(of.stage, of.title, of.protocol, of.trials, len(of.amendments), *verdicts)


class StageList(Struct):
    stages: list[StageSummary]


class ConsistencyProof(Struct):
    """RFC 6962's proof that the log of `checkpoint` grew from its first `earlier` events."""

    earlier: int
    size: int
    proof: list[bytes]
    checkpoint: str


def as_json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type=JSON)


def verified(snapshot: Snapshot) -> VerifiedLog:
    if snapshot.log is None:
        problem = snapshot.verification.problems[0]
        raise HTTPException(409, f"the log does not verify, so results are withheld: {problem}")
    return snapshot.log


@contextmanager
def or_not_found() -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise HTTPException(404, str(error)) from None


def add_results(router: APIRouter, follower: Follower) -> None:
    def analyses() -> dict[str, Analysis]:
        verified(snapshot := follower.current(analysed=True))
        assert snapshot.view is not None
        return {name: stage.analysis for name, stage in snapshot.view.stages.items()}

    def analysis_of(stage: str) -> Analysis:
        if stage not in (known := analyses()):
            raise HTTPException(404, f"no stage {stage!r:.80} is frozen{choices(stage, known)}")
        return known[stage]

    @router.get("/api/verify", responses=returns(Verification))
    def get_verification() -> Response:
        """Verify the log, as `ledger verify --json` does."""
        return as_json(follower.current().verification)

    @router.get("/api/stages", responses=returns(StageList, 409))
    def get_stages() -> Response:
        """List each stage with its progress and decisions."""
        return as_json(StageList([StageSummary.of(each) for each in analyses().values()]))

    @router.get("/api/stages/{stage}", responses=returns(StageSummary, 404, 409, 422))
    def get_stage(stage: str) -> Response:
        """Return one stage's progress and decisions."""
        return as_json(StageSummary.of(analysis_of(stage)))

    @router.get("/api/stages/{stage}/analysis", responses=returns(Analysis, 404, 409, 422))
    def get_analysis(stage: str) -> Response:
        """Analyse a stage, as `ledger analyze STAGE --json` does."""
        return as_json(analysis_of(stage))


def add_events(router: APIRouter, follower: Follower) -> None:
    def stored(seq: int) -> tuple[bool, bytes]:
        snapshot = follower.current()
        with or_not_found():
            return snapshot.log is not None, snapshot.body(seq)

    @router.get("/api/events", responses=returns(EventPage, 409, 422))
    def get_events(cursor: Annotated[Cursor, Query()]) -> Response:
        """List events in order, even when the log does not verify."""
        snapshot = follower.current()
        log, store = snapshot.log, snapshot.raw.store
        size = log.size if log else min(store.size(), LAST_ROW)
        rows = (
            ((seq, log.body(seq)) for seq in range(cursor.start, size))
            if log
            else ((seq, body) for seq, body, _ in store.rows(cursor.start, size))
        )
        entries = _first_page(rows, cursor)
        following = entries[-1].seq + 1 if entries else cursor.start
        return as_json(EventPage(log is not None, size, following, entries))

    @router.get("/api/events/{seq}", responses=returns(EventResponse, 404, 409, 422))
    def get_event(seq: int) -> Response:
        """Return one event."""
        ok, body = stored(seq)
        return as_json(EventResponse(ok, ApiEvent.of(seq, body)))

    @router.get("/api/events/{seq}/body", responses=returns(bytes, 404, 409, 422, media=_BYTES))
    def get_event_body(seq: int) -> Response:
        """Return the bytes that were hashed. The header Ledger-Verified is true or false."""
        ok, body = stored(seq)
        return Response(body, headers={"Ledger-Verified": str(ok).lower()}, media_type=_BYTES)


def add_proofs(router: APIRouter, follower: Follower) -> None:
    def inclusion(seq: int) -> str:
        with or_not_found():
            return str(Proof.of(verified(follower.current()), seq))

    @router.get("/api/checkpoint", responses=returns(Checkpoint, 409))
    def get_checkpoint() -> Response:
        """Return the latest checkpoint, as `ledger checkpoint --json` does."""
        return as_json(verified(follower.current()).checkpoint)

    @router.get("/api/checkpoint.txt", responses=returns(str, 409, media=_TEXT))
    def get_checkpoint_note() -> Response:
        """Return the signed note, for `ledger verify --checkpoint`."""
        return PlainTextResponse(verified(follower.current()).checkpoint.note)

    @router.get("/api/events/{seq}/proof", responses=returns(InclusionProof, 404, 409, 422))
    def get_inclusion_proof(seq: int) -> Response:
        """Prove that an event is in the log, as `ledger prove SEQ --json` does."""
        return as_json(InclusionProof(seq, inclusion(seq)))

    @router.get("/api/events/{seq}/proof.txt", responses=returns(str, 404, 409, 422, media=_TEXT))
    def get_inclusion_proof_text(seq: int) -> Response:
        """Return the proof alone, for `ledger verify --proof`."""
        return PlainTextResponse(inclusion(seq))

    @router.get("/api/consistency/{earlier}", responses=returns(ConsistencyProof, 404, 409, 422))
    def get_consistency_proof(earlier: int) -> Response:
        """Prove that the log extends its checkpoint of the size `earlier`."""
        log = verified(follower.current())
        with or_not_found():
            proof = log.consistency_proof(earlier)
        return as_json(ConsistencyProof(earlier, log.size, proof, log.checkpoint.note))


def _first_page(rows: Iterable[tuple[int, bytes | None]], cursor: Cursor) -> list[ApiEvent]:
    """Return the events that fit in a page: at least one, so that a cursor always moves on."""
    entries, total = list[ApiEvent](), 0
    for seq, body in rows:
        total += len(body or b"")
        if entries and (len(entries) == cursor.limit or total > PAGE_BYTES):
            break
        entries.append(ApiEvent.of(seq, body, exact=cursor.exact))
    return entries
