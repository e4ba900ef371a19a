"""Removing leaked content from a study. Blobs can be removed; an event's own bytes never can."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from ledger import InputError, LimitError, UnreadableError
from ledger.blobs import Ref, digest_of, to_bytes, to_text
from ledger.events import Record, Stamped
from ledger.stages.events.history import History, own_events
from ledger.stages.events.log import StudyLog
from ledger.stages.events.stage import Logged
from ledger.stages.freeze import commitments
from ledger.stages.freeze.authoring import required_text
from ledger.stages.freeze.proposal import seal_label
from ledger.stages.inputs.archives import unpacked
from ledger.stages.inputs.extras import ExtraMissingError
from ledger.stages.result import Result


class RedactionResult(Result, frozen=True):
    event: int | None  # None if it had all been redacted before
    places: list[str]
    removed_files: list[str]  # copies in frozen/
    bodies: list[int]  # events whose own bytes hold the text, which nothing can remove


def spellings(text: bytes) -> set[bytes]:
    """Return `text` plain, and escaped once and twice: stored JSON may quote a program's JSON."""
    found = {to_text(text)}
    for _ in range(2):
        found |= {json.dumps(s, ensure_ascii=only)[1:-1] for s in found for only in (True, False)}
    return {text, *map(to_bytes, found)}


def readable_blobs(
    history: History, events: Iterable[Logged[Record]]
) -> Iterator[tuple[str, Ref, bytes]]:
    """Yield each blob of these events once, with its first place, unless it cannot be read."""
    seen: set[Ref] = set()
    for event in events:
        for name, ref in event.blobs.items():
            if ref not in seen:
                seen.add(ref)
                with suppress(UnreadableError):
                    yield f"event {event.seq}'s {name}", ref, history.read_blob(event, ref)


def inside(place: str, content: bytes, *, strict: bool = False) -> bytes:
    """Return the text inside a compressed blob, and none for any other blob or a damaged one.

    If `strict`, a blob that a higher limit or the extra `all` would open is an error.
    """
    try:
        found = unpacked(place, content)
    except (ExtraMissingError, LimitError):
        if strict:
            raise
        return b""
    except InputError:
        return b""
    return b"" if found is content else found


def redact(log: StudyLog, reason: str, target: str | None, text: bytes | None) -> RedactionResult:
    """Remove the blobs that `target` names (SEQ, SEQ:NAME or a digest), or that hold `text`."""
    reason = required_text(reason, "--reason")
    if text is not None and text in reason.encode("utf-8", "replace"):
        raise InputError("the reason holds the text itself, and a reason can never be redacted")
    history = log.history()
    for stage in history.stages.values():
        if stage.sealed:
            stage.unseal(log.vault.seal(seal_label(stage.name)))
    forms = spellings(text) if text else set()
    places = _holding(history, forms) if forms else _named(history, target)
    bodies = [seq for seq, body in enumerate(history.log.bodies()) if _holds(body, forms)]
    for digest in places.keys() & _structure(history):
        raise InputError(
            f"{places[digest]} cannot be redacted: without it the log could not be verified. "
            "Revoke the secret instead"
        )
    if fresh := [digest for digest in places if digest not in history.log.redacted]:
        event = log.writer.redact(fresh, reason).seq
    else:
        event = None
        log.writer.scrub()  # an earlier attempt may have been cut short
    removed = _remove_copies(log, history, {*places, *history.log.redacted})
    return RedactionResult(event, list(places.values()), removed, bodies)


def _named(history: History, target: str | None) -> dict[str, str]:
    """Return the place of the blob that `target` names, under its digest."""
    head, _, name = (target or "").partition(":")
    if head.isdecimal() and len(head) < 20:
        blobs = history.log.event(int(head)).blobs
        if name in blobs or (not name and len(blobs) == 1):
            name = name or next(iter(blobs))
            return {digest_of(blobs[name]): f"event {head}'s {name}"}
        raise InputError(
            f"name one of event {head}'s blobs, as {head}:NAME: {', '.join(blobs)}"
            if blobs
            else f"event {head} has no blobs, and an event's own bytes can never be removed"
        )
    if (digest := digest_of(target or "")) not in history.log.blob_digests():
        raise InputError(f"no blob {target!r}: give SEQ, SEQ:NAME, a digest, or --containing")
    return {digest: f"blob {digest}"}


def _holds(content: bytes, forms: set[bytes]) -> bool:
    return any(form in content for form in forms)


def _holding(history: History, forms: set[bytes]) -> dict[str, str]:
    blobs = readable_blobs(history, own_events(history.log))
    return {
        digest_of(ref): place
        for place, ref, content in blobs
        if _holds(content, forms) or _holds(inside(place, content, strict=True), forms)
    }


def _structure(history: History) -> set[str]:
    """Return the blobs that verification and analysis cannot do without."""
    needed = {e.blobs.get("token", "") for e in history.upkeep if isinstance(e.record, Stamped)}
    for version in history.versions():
        manifest = version.frozen.manifest
        needed |= {version.frozen.ref, manifest.spec, manifest.roster, *manifest.builds_on.values()}
    return needed


def _remove_copies(log: StudyLog, history: History, digests: set[str]) -> list[str]:
    assert log.folder is not None
    copies = [
        Path(commitments.FOLDER, commitments.folder_of(version), name)
        for version in history.versions()
        for name, ref in commitments.contents(version).items()
        if ref in digests
    ]
    present = [path for path in copies if (log.folder / path).exists()]
    for path in present:
        (log.folder / path).unlink()
    return [path.as_posix() for path in present]
