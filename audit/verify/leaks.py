"""Looking through a log, before it is shared, for what its author may not mean to share."""

import re
from collections.abc import Iterator, Mapping

from ledger.events import RESERVED, parse
from ledger.stages.events.history import History
from ledger.stages.freeze.redaction import inside, readable_blobs, spellings

# In JSON the start of a line follows the letter of an escape, so it is no word boundary.
_START = rb"(?:(?<![\w.])|(?<=\\[nrt]))"
_CREDENTIAL = re.compile(
    rb"(?:\b|(?<=\\[nrt]))"
    rb"(?:sk-[\w-]{20,}|hf_\w{30,}|gh[pousr]_\w{30,}|AKIA[0-9A-Z]{16}|AIza[\w-]{35})"
    rb"|-----BEGIN [A-Z ]*PRIVATE KEY-----"
)
_HOME = re.compile(_START + rb"/(?:(?:home|Users)/[\w.-]+|root)/")
# Each with the bytes, one of which begins any match. Those are far quicker to rule out.
_PATTERNS = {
    "what looks like a credential": (
        _CREDENTIAL,
        b"sk- hf_ ghp_ gho_ ghu_ ghs_ ghr_ AKIA AIza -----BEGIN".split(),
    ),
    "a path in a home folder": (_HOME, [b"/home/", b"/Users/", b"/root/"]),
}
_PLACES_SHOWN = 3


def exposures(history: History, private: Mapping[str, bytes]) -> list[str]:
    """Say where the log holds credentials, home folders, or any of the `private` values."""
    patterns = _PATTERNS | {
        what: (re.compile(b"|".join(map(re.escape, spellings(value)))), list(spellings(value)))
        for what, value in private.items()
    }
    places: dict[str, list[str]] = {}
    for place, content in _readable(history):
        for what, (pattern, beginnings) in patterns.items():
            if any(map(content.__contains__, beginnings)) and pattern.search(content):
                places.setdefault(what, []).append(place)
    return [
        f"{what} is in {', '.join(found[:_PLACES_SHOWN])}"
        + (f" and {len(found) - _PLACES_SHOWN:,} more" if len(found) > _PLACES_SHOWN else "")
        for what, found in places.items()
    ]


def _readable(history: History) -> Iterator[tuple[str, bytes]]:
    carriers = []
    for seq, body in enumerate(history.log.bodies()):
        yield f"event {seq}", body
        if b'"blobs"' in body and parse(seq, body).type.startswith(RESERVED):
            carriers.append(seq)
    for place, _, content in readable_blobs(history, map(history.event, carriers)):
        yield place, content
        yield f"{place} (unpacked)", inside(place, content)
