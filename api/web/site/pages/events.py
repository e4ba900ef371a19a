"""The pages of one event and of one blob, and their downloads."""

import sqlite3

from starlette.exceptions import HTTPException

from ledger import InputError, UnreadableError, merkle
from ledger.api.web.site import entries
from ledger.api.web.site.context import SQL, Download, Page, PageContext
from ledger.blobs import digest_of, to_text
from ledger.proofs import Proof

_MOST_LINKS = 50


def event(context: PageContext, seq: int) -> Page:
    body, log = _body(context, seq), context.snapshot.log
    size = log.size if log else context.snapshot.raw.store.size()
    near = context.rows(SQL["neighbours"], seq=seq, last=size - 1)
    shown = {"body": to_text(body), "hash": merkle.leaf_hash(body).hex(), "near": near}
    if log is None:
        return Page("event.html", **shown)
    return Page(
        "event.html",
        **shown,
        entry=entries.EventSummary(context, seq),
        uses=context.rows(SQL["uses"], seq=seq, most=_MOST_LINKS + 1),
        used_by=context.rows(SQL["used_by"], seq=seq, most=_MOST_LINKS + 1),
        most=_MOST_LINKS,
        flags=context.rows(SQL["event_flags"], seq=seq),
        replay=context.row(SQL["run"], seq=seq),
        proof=Proof.of(log, seq),
    )


def proof(context: PageContext, seq: int) -> Download:
    _body(context, seq)
    return Download(str(Proof.of(context.log, seq)).encode(), name=f"event-{seq}.proof")


def blob(context: PageContext, ref: str) -> Page:
    row, text, why = _blob_row(context, ref), None, None
    try:
        content = context.blob(ref, entries.LARGEST_READ)
        text, why = (None, "it is not text") if b"\0" in content else (to_text(content), None)
    except UnreadableError as error:
        why = str(error)
    return Page("blob.html", blob=row, text=text, why=why)


def blob_bytes(context: PageContext, ref: str) -> Download:
    _blob_row(context, ref)
    try:
        return Download(context.blob(ref), "application/octet-stream", digest_of(ref))
    except UnreadableError as error:
        raise HTTPException(403, f"This blob cannot be read: {error}.") from None


def _body(context: PageContext, seq: int) -> bytes:
    try:
        return context.snapshot.body(seq)
    except InputError:
        raise HTTPException(404, f"There is no event {seq}.") from None


def _blob_row(context: PageContext, ref: str) -> sqlite3.Row:
    if not (found := context.row(SQL["blob"], ref=ref)):
        raise HTTPException(404, f"No event names the blob {ref!r}.")
    return found
