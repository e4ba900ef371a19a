"""One event or blob, down to its bytes."""

from ledger import UnreadableError, merkle
from ledger.api.web.site import entries
from ledger.api.web.site.visit import Download, Page, RefusedError, Visit
from ledger.blobs import digest_of, to_text
from ledger.proofs import Proof

_MOST_LINKS = 50
_NEAR = 3


def event(visit: Visit, seq: str) -> Page:
    number, log = int(seq), visit.standing.snapshot.log
    body = _body(visit, number)
    size = log.size if log else visit.standing.raw.store.size()
    near = visit.rows(
        "SELECT seq, time, type FROM events WHERE seq BETWEEN ? AND ? ORDER BY seq",
        *(number - _NEAR, min(number + _NEAR, size - 1)),
    )
    shown = {"seq": number, "body": to_text(body), "hash": merkle.leaf_hash(body).hex()}
    if log is None:
        return Page("event.html", **shown, near=near)

    def related(column: str, other: str) -> list[int]:
        sql = f"SELECT {column} FROM uses WHERE {other} = ? AND event < ? ORDER BY 1 LIMIT ?"
        return [row[0] for row in visit.rows(sql, number, log.size, _MOST_LINKS + 1)]

    entry = entries.entry(visit, number)
    return Page(
        "event.html",
        **shown,
        near=near,
        entry=entry,
        staged=entry.stage in visit.view.stages,
        blobs=visit.part(list(entry.event.blobs.items()), _MOST_LINKS),
        uses=related("used", "event"),
        used_by=related("event", "used"),
        most=_MOST_LINKS,
        flags=visit.rows("SELECT * FROM flags WHERE ? IN (about, event) LIMIT 20", number),
        replay=bool(visit.rows("SELECT 1 FROM runs WHERE event = ?", number)),
        proof=Proof.of(log, number),
        key=str(log.keys[-1]),
    )


def proof(visit: Visit, seq: str) -> Download:
    _body(visit, number := int(seq))
    return Download(str(Proof.of(visit.log, number)).encode(), name=f"event-{number}.proof")


def blob(visit: Visit, ref: str) -> Page:
    row, text, why = _blob_row(visit, ref), None, None
    try:
        content = visit.blob(ref, entries.LARGEST_READ)
        text, why = (None, "it is not text") if b"\0" in content else (to_text(content), None)
    except UnreadableError as error:
        why = str(error)
    return Page("blob.html", blob=row, text=text, why=why)


def blob_bytes(visit: Visit, ref: str) -> Download:
    _blob_row(visit, ref)
    try:
        return Download(visit.blob(ref), "application/octet-stream", digest_of(ref))
    except UnreadableError as error:
        raise RefusedError(403, f"This blob cannot be read: {error}.") from None


def _body(visit: Visit, seq: int) -> bytes:
    if log := visit.standing.snapshot.log:
        body = log.body(seq) if seq < log.size else None
    else:
        body = visit.standing.raw.store.body(seq)
    if body is None:
        raise RefusedError(404, f"There is no event {seq}.")
    return body


def _blob_row(visit: Visit, ref: str) -> dict[str, object]:
    size = visit.log.size
    sql = "SELECT ref, first_used, role, state, bytes FROM blobs WHERE ref = ? AND first_used < ?"
    if not (found := visit.rows(sql, ref, size)):
        raise RefusedError(404, f"No event names the blob {ref!r}.")
    return dict(found[0])
