"""Looking through a log, before it is shared, for what its author may not mean to share."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

from ledger import UnreadableError
from ledger.blobs import Ref
from stages.history import History, own_events
from stages.redaction import spellings

# In JSON the start of a line follows the letter of an escape, so it is no word boundary.
_START = rb"(?:(?<![\w.])|(?<=\\[nrt]))"
_PATTERNS = {
    "what looks like a credential": re.compile(
        rb"(?:\b|(?<=\\[nrt]))"
        rb"(?:sk-[\w-]{20,}|hf_\w{30,}|gh[pousr]_\w{30,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35})"
        rb"|-----BEGIN [A-Z ]*PRIVATE KEY-----"
    ),
    "a path in a home folder": re.compile(_START + rb"/(?:(?:home|Users)/[\w.-]+|root)/"),
}
_PLACES_SHOWN = 3


def exposures(history: History, private: Mapping[str, bytes]) -> list[str]:
    """Where such things are. `private` has further values to look for, by what they are."""
    patterns = _PATTERNS | {
        what: re.compile(b"|".join(map(re.escape, spellings(value))))
        for what, value in private.items()
    }
    places: dict[str, list[str]] = {}
    for place, content in _readable(history):
        for what, pattern in patterns.items():
            if pattern.search(content):
                places.setdefault(what, []).append(place)
    return [
        f"{what} is in {', '.join(found[:_PLACES_SHOWN])}"
        + (f" and {len(found) - _PLACES_SHOWN:,} more" if len(found) > _PLACES_SHOWN else "")
        for what, found in places.items()
    ]


def _readable(history: History) -> Iterator[tuple[str, bytes]]:
    for seq, body in enumerate(history.log.bodies()):
        yield f"event {seq}", body
    seen: set[Ref] = set()
    for event in own_events(history.log):
        for name, ref in event.blobs.items():
            if ref not in seen:
                seen.add(ref)
                with suppress(UnreadableError):
                    yield f"event {event.seq}'s {name}", history.read_blob(event, ref)
