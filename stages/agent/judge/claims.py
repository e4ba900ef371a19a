"""The judge's claims of failures, and the check of their evidence."""

import msgspec

from ledger.stages.agent.findings import Hit
from ledger.stages.agent.judge.transcript import TranscriptPart, texts, unescaped
from ledger.stages.agent.modes import JUDGED
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.models.messages import Reply
from ledger.stages.models.structured import closed_object, json_reply

_LEAST_QUOTE = 8  # letters and digits, as instructions.txt says
_MOST_SHOWN = 400  # characters of a quotation, and of a reason

_CLAIM = closed_object(
    {
        "reason": {"type": "string"},
        "steps": {"type": "array", "items": {"type": "integer"}},
        "quote": {"type": "string"},
    }
)
SCHEMA = closed_object({mode: {"type": "array", "items": _CLAIM} for mode in JUDGED})


class Claim(msgspec.Struct, forbid_unknown_fields=True):
    reason: str
    steps: list[int]
    quote: str


def read_claims(reply: Reply) -> dict[str, list[Claim]]:
    """Return the claims by mode. Raise ValueError, saying why, if the reply breaks SCHEMA."""
    body = json_reply(reply)
    try:
        claims = msgspec.convert(body, dict[str, list[Claim]])
    except msgspec.ValidationError:
        claims = {}
    if set(claims) != set(JUDGED):
        raise ValueError("not in the layout asked for")
    return claims


def check_claim(claim: Claim, run: Trajectory, part: TranscriptPart) -> Hit | None:
    """Return a hit if the judge was shown the cited steps and one of them holds the quotation."""
    steps = sorted(set(claim.steps))
    shown = [number for number in steps if number in part.steps]
    # Outlines alone are too thin to convict on, and those steps were judged in an earlier part.
    if not shown or not set(steps) <= {*shown, *part.outlined}:
        return None
    sources = [_single_spaced(text) for number in steps for text in texts(run, number)]
    # The judge reads JSON strings, and may copy their escapes.
    for quote in map(_single_spaced, (claim.quote, unescaped(claim.quote))):
        long_enough = sum(map(str.isalnum, unescaped(quote))) >= _LEAST_QUOTE
        if long_enough and any(quote in source for source in sources):
            # An escape can stand for half a surrogate pair, which no log can hold.
            quote = quote.encode(errors="backslashreplace").decode()
            reason = _single_spaced(claim.reason)
            return Hit(steps, f"{_shortened(quote)}\nJudge: {_shortened(reason)}")
    return None


def _single_spaced(text: str) -> str:
    return " ".join(text.split())


def _shortened(text: str) -> str:
    return text[:_MOST_SHOWN] + "…" * (len(text) > _MOST_SHOWN)
