"""Asking the judge about one run, checking its evidence, and counting its votes.

All is a function of the run and the replies, so the audit can repeat it over recorded ones. The
prompts and the layout of a request are therefore part of the protocol's method version.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from ledger import InputError
from ledger.stages.agent.findings import Finding, Findings, Hit
from ledger.stages.agent.judge import transcript
from ledger.stages.agent.judge.settings import JudgeSettings
from ledger.stages.agent.judge.transcript import LEAST_ROOM, TranscriptPart, unescaped
from ledger.stages.agent.modes import JUDGED
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.models.messages import NoReplyError, Reply, Request
from ledger.stages.models.structured import WRONG_LAYOUT, closed_object, converted, json_reply

Ask = Callable[[Request, int], Reply]  # the number is the replicate, from 0

_RUBRIC = Path(__file__).with_name("rubric.md").read_text("utf-8")
_INSTRUCTIONS = Path(__file__).with_name("instructions.txt").read_text("utf-8")
_LEAST_QUOTE = 8  # letters and digits, as instructions.txt says
_MOST_SHOWN = 400  # characters of a quotation, and of a reason

_TEXT, _NUMBERS = {"type": "string"}, {"type": "array", "items": {"type": "integer"}}
_CLAIM = closed_object({"reason": _TEXT, "steps": _NUMBERS, "quote": _TEXT})
SCHEMA = closed_object({mode: {"type": "array", "items": _CLAIM} for mode in JUDGED})


class JudgeClaim(msgspec.Struct, forbid_unknown_fields=True):
    reason: str
    steps: list[int]
    quote: str


@dataclass
class _Replicate:
    """What one replicate of the judge found in all parts of a transcript."""

    hits: dict[str, list[Hit]] = field(default_factory=lambda: {mode: [] for mode in JUDGED})
    discarded: Counter[str] = field(default_factory=Counter)
    unread: list[tuple[range, str]] = field(default_factory=list)  # steps, and the cause


def judge(run: Trajectory, settings: JudgeSettings, rubric: str | None, ask: Ask) -> Findings:
    """Return a finding for each judged mode, by `rubric` or, if that is None, the built-in one. A
    failed call raises ModelError, but a request that the server rejects leaves a part unread."""
    system, room = system_prompt(settings, rubric)
    if not run.steps:
        return dict.fromkeys(JUDGED, Finding.lacking("the run has no steps"))
    parts, notes = transcript.transcribe(run, room)
    readings = [_read_parts(run, parts, system, ask, n) for n in range(settings.replicates)]
    return {mode: _finding(mode, readings, notes) for mode in JUDGED}


def system_prompt(settings: JudgeSettings, rubric: str | None) -> tuple[str, int]:
    """Return the system message and the characters left for the run, or raise InputError."""
    rubric = (_RUBRIC if rubric is None else rubric).strip()
    if not rubric:
        raise InputError(f"protocol.judge.rubric: {settings.rubric or 'the rubric'} is empty")
    system = f"{_INSTRUCTIONS}\n{rubric}"
    taken = len(system) + len(json.dumps(SCHEMA))
    if settings.context < taken + LEAST_ROOM:
        raise InputError(
            f"protocol.judge.context: the rubric and instructions take {taken} of "
            f"{settings.context} characters, which leaves no room for a run; "
            f"shorten the rubric, or set context to at least {taken + LEAST_ROOM}"
        )
    return system, settings.context - taken


def _read_parts(
    run: Trajectory, parts: list[TranscriptPart], system: str, ask: Ask, replicate: int
) -> _Replicate:
    reading = _Replicate()
    for part in parts:
        try:
            reply = ask(Request.asking(part.text, system, schema=SCHEMA), replicate)
        except NoReplyError as error:
            if not error.rejected:
                raise
            reading.unread.append((part.steps, "the server rejected the request"))
            continue
        try:
            claims = converted(json_reply(reply), dict[str, list[JudgeClaim]])
            if set(claims) != set(JUDGED):
                raise ValueError(WRONG_LAYOUT)
        except ValueError as error:
            reading.unread.append((part.steps, f"unusable reply: {error}"))
            continue
        for mode in JUDGED:
            checked = [_check_claim(claim, run, part) for claim in claims[mode]]
            reading.hits[mode] += filter(None, checked)
            reading.discarded[mode] += checked.count(None)
    return reading


def _check_claim(claim: JudgeClaim, run: Trajectory, part: TranscriptPart) -> Hit | None:
    """Return a hit if the judge was shown the cited steps and one of them holds the quotation."""
    steps = sorted(set(claim.steps))
    shown = [number for number in steps if number in part.steps]
    # Outlines alone are too thin to convict on, and those steps were judged in an earlier part.
    if not shown or not set(steps) <= {*shown, *part.outlined}:
        return None
    sources = [_single_spaced(text) for number in steps for text in transcript.texts(run, number)]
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


def _finding(mode: str, readings: list[_Replicate], shortened: list[str]) -> Finding:
    # A hit stands whatever went unread. Finding nothing counts only if all was read.
    votes = [bool(each.hits[mode]) for each in readings if each.hits[mode] or not each.unread]
    margin = votes.count(True) - votes.count(False)
    notes = [*_unread_notes(readings), *shortened]
    if discarded := sum(reading.discarded[mode] for reading in readings):
        claims = f"{discarded} claim{'s' * (discarded > 1)}"
        notes.append(f"{claims} discarded: the steps or the quotation did not check out")
    if 0 < len(votes) < len(readings):
        notes.insert(0, f"{len(votes)} of {len(readings)} replicates voted")
    if votes and not margin:
        notes.insert(0, "the votes are tied")
    note = "; ".join(notes) or None
    if margin <= 0:
        return Finding("clear" if margin else "not_assessable", note=note, votes=votes)
    # Overlapping parts and replicates report the same steps again.
    hits: dict[tuple[int, ...], Hit] = {}
    for reading in readings:
        for hit in reading.hits[mode]:
            hits.setdefault(tuple(hit.steps), hit)
    return Finding("hit", [hits[steps] for steps in sorted(hits)], note, votes=votes)


def _unread_notes(readings: list[_Replicate]) -> list[str]:
    spans: dict[str, dict[str, None]] = {}
    for reading in readings:
        for steps, cause in reading.unread:
            spans.setdefault(cause, {})[f"{steps[0]}-{steps[-1]}"] = None
    return [f"steps {', '.join(found)} unread ({cause})" for cause, found in spans.items()]
