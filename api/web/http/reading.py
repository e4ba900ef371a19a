"""The routes that read. They use only the follower's log, which never has a seal's key."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

from fastapi import HTTPException, Query, Response
from fastapi.responses import PlainTextResponse
from msgspec import Struct
from pydantic import BaseModel, Field

from ledger import Checkpoint, InputError, VerifiedLog
from ledger.api.use_cases.verification import Verification
from ledger.api.web.following import Follower, Snapshot
from ledger.api.web.http.entries import ApiEvent, EventPage, first_page
from ledger.api.web.http.openapi import Routes, as_json
from ledger.audit.analysis.accounting import StageAccount
from ledger.audit.analysis.stage import Analysis
from ledger.proofs import Proof
from ledger.stages.inputs.text import choices

_TEXT = "text/plain"
_BYTES = "application/octet-stream"
_LAST_ROW = 2**63 - 1  # of SQLite


class Cursor(BaseModel, extra="forbid"):
    start: int = Field(0, ge=0, le=2**53, description="The first event to give.")
    limit: int = Field(100, ge=1, le=1000, description="A page also ends at 4 MiB of events.")
    exact: bool = Field(False, description="Add `body`: the hashed bytes, in base64.")


class OneEvent(Struct):
    verified: bool
    event: ApiEvent


class StageSummary(Struct):
    stage: str
    title: str
    protocol: str
    trials: StageAccount
    amendments: int
    decisions: dict[str, str]

    @classmethod
    def of(cls, of: Analysis) -> "StageSummary":
        decisions: dict[str, str] = {result.id: result.decision for result in of.hypotheses}
        return cls(of.stage, of.title, of.protocol, of.trials, len(of.amendments), decisions)


class Stages(Struct):
    stages: list[StageSummary]


class Inclusion(Struct):
    seq: int
    proof: str


class Consistency(Struct):
    """RFC 6962's proof that the log of `checkpoint` grew from its first `earlier` events."""

    earlier: int
    size: int
    proof: list[bytes]
    checkpoint: str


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


def add_results(routes: Routes, follower: Follower) -> None:
    def analyses() -> dict[str, Analysis]:
        verified(snapshot := follower.current(analysed=True))
        assert snapshot.view is not None
        return {name: stage.analysis for name, stage in snapshot.view.stages.items()}

    def analysis_of(stage: str) -> Analysis:
        if stage not in (known := analyses()):
            raise HTTPException(404, f"no stage {stage!r:.80} is frozen{choices(stage, known)}")
        return known[stage]

    @routes.get("/api/verify", Verification)
    def get_verification() -> Response:
        """As `ledger verify --json`."""
        return as_json(follower.current().verification)

    @routes.get("/api/stages", Stages, 409)
    def get_stages() -> Response:
        """Each stage, how far it has come, and its decisions."""
        return as_json(Stages([StageSummary.of(each) for each in analyses().values()]))

    @routes.get("/api/stages/{stage}", StageSummary, 404, 409)
    def get_stage(stage: str) -> Response:
        """One stage."""
        return as_json(StageSummary.of(analysis_of(stage)))

    @routes.get("/api/stages/{stage}/analysis", Analysis, 404, 409)
    def get_analysis(stage: str) -> Response:
        """As `ledger analyze STAGE --json`."""
        return as_json(analysis_of(stage))


def add_events(routes: Routes, follower: Follower) -> None:
    def stored(seq: int) -> tuple[bool, bytes]:
        if log := follower.current().log:
            with or_not_found():
                return True, log.body(seq)
        if not 0 <= seq <= _LAST_ROW or (body := follower.log.store.body(seq)) is None:
            raise HTTPException(404, f"there is no event {seq}")
        return False, body

    @routes.get("/api/events", EventPage, 409, 422)
    def get_events(cursor: Annotated[Cursor, Query()]) -> Response:
        """Events in order, even when the log does not verify."""
        log, store = follower.current().log, follower.log.store
        size = log.size if log else min(store.size(), _LAST_ROW)
        rows = (
            ((seq, log.body(seq)) for seq in range(cursor.start, size))
            if log
            else ((seq, body) for seq, body, _ in store.rows(cursor.start, size))
        )
        entries = first_page(rows, cursor.limit, cursor.exact)
        following = entries[-1].seq + 1 if entries else cursor.start
        return as_json(EventPage(log is not None, size, following, entries))

    @routes.get("/api/events/{seq}", OneEvent, 404, 409, 422)
    def get_event(seq: int) -> Response:
        """One event."""
        ok, body = stored(seq)
        return as_json(OneEvent(ok, ApiEvent.of(seq, body)))

    @routes.get("/api/events/{seq}/body", bytes, 404, 409, 422, media=_BYTES)
    def get_event_body(seq: int) -> Response:
        """The bytes that were hashed. The header Ledger-Verified is true or false."""
        ok, body = stored(seq)
        return Response(body, headers={"Ledger-Verified": str(ok).lower()}, media_type=_BYTES)


def add_proofs(routes: Routes, follower: Follower) -> None:
    def inclusion(seq: int) -> str:
        with or_not_found():
            return str(Proof.of(verified(follower.current()), seq))

    @routes.get("/api/checkpoint", Checkpoint, 409)
    def get_checkpoint() -> Response:
        """As `ledger checkpoint --json`."""
        return as_json(verified(follower.current()).checkpoint)

    @routes.get("/api/checkpoint.txt", str, 409, media=_TEXT)
    def get_checkpoint_note() -> Response:
        """The signed note, for `ledger verify --checkpoint`."""
        return PlainTextResponse(verified(follower.current()).checkpoint.note)

    @routes.get("/api/events/{seq}/proof", Inclusion, 404, 409, 422)
    def get_inclusion_proof(seq: int) -> Response:
        """As `ledger prove SEQ --json`."""
        return as_json(Inclusion(seq, inclusion(seq)))

    @routes.get("/api/events/{seq}/proof.txt", str, 404, 409, 422, media=_TEXT)
    def get_inclusion_proof_text(seq: int) -> Response:
        """The proof alone, for `ledger verify --proof`."""
        return PlainTextResponse(inclusion(seq))

    @routes.get("/api/consistency/{earlier}", Consistency, 404, 409, 422)
    def get_consistency_proof(earlier: int) -> Response:
        """That the log extends its checkpoint of the size `earlier`."""
        log = verified(follower.current())
        with or_not_found():
            proof = log.consistency_proof(earlier)
        return as_json(Consistency(earlier, log.size, proof, log.checkpoint.note))
