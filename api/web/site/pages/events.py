"""The pages of one event and of one blob, and their downloads."""

from starlette.exceptions import HTTPException

from ledger import InputError, UnreadableError, merkle
from ledger.api.web.site import entries
from ledger.api.web.site.context import Download, Page, PageContext
from ledger.blobs import digest_of, to_text
from ledger.proofs import Proof

_MOST_LINKS = 50
_NEAR = 3


def event(context: PageContext, seq: str) -> Page:
    number, log = int(seq), context.log_status.snapshot.log
    body = _body(context, number)
    size = log.size if log else context.log_status.snapshot.raw.store.size()
    near = context.rows(
        "SELECT seq, time, type FROM events WHERE seq BETWEEN ? AND ? ORDER BY seq",
        *(number - _NEAR, min(number + _NEAR, size - 1)),
    )
    shown = {"seq": number, "body": to_text(body), "hash": merkle.leaf_hash(body).hex()}
    if log is None:
        return Page("event.html", **shown, near=near)

    def related(column: str, other: str) -> list[int]:
        sql = f"SELECT {column} FROM uses WHERE {other} = ? AND event < ? ORDER BY 1 LIMIT ?"
        return [row[0] for row in context.rows(sql, number, log.size, _MOST_LINKS + 1)]

    entry = entries.entry(context, number)
    return Page(
        "event.html",
        **shown,
        near=near,
        entry=entry,
        staged=entry.stage in context.view.stages,
        blobs=context.paginate(list(entry.event.blobs.items()), _MOST_LINKS),
        uses=related("used", "event"),
        used_by=related("event", "used"),
        most=_MOST_LINKS,
        flags=context.rows("SELECT * FROM flags WHERE ? IN (about, event) LIMIT 20", number),
        replay=bool(context.rows("SELECT 1 FROM runs WHERE event = ?", number)),
        proof=Proof.of(log, number),
        key=str(log.keys[-1]),
    )


def proof(context: PageContext, seq: str) -> Download:
    _body(context, number := int(seq))
    return Download(str(Proof.of(context.log, number)).encode(), name=f"event-{number}.proof")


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
        return context.log_status.snapshot.body(seq)
    except InputError:
        raise HTTPException(404, f"There is no event {seq}.") from None


def _blob_row(context: PageContext, ref: str) -> dict[str, object]:
    size = context.log.size
    sql = "SELECT ref, first_used, role, state, bytes FROM blobs WHERE ref = ? AND first_used < ?"
    if not (found := context.rows(sql, ref, size)):
        raise HTTPException(404, f"No event names the blob {ref!r}.")
    return dict(found[0])
