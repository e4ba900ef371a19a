"""Asking the judge about one run, and counting its votes.

All is a function of the run and the replies, so the audit can repeat it over recorded ones. The
prompts and the layout of a request are therefore part of the protocol's method version.
"""

import json
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from importlib.resources import files

from ledger import InputError
from ledger.stages.agent.findings import Finding, Hit
from ledger.stages.agent.judge.claims import SCHEMA, check_claim, read_claims
from ledger.stages.agent.judge.settings import JudgeSettings
from ledger.stages.agent.judge.transcript import LEAST_ROOM, TranscriptPart, transcribe
from ledger.stages.agent.modes import JUDGED
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.models.messages import NoReplyError, Reply, Request

Ask = Callable[[Request, int], Reply]  # the number is the replicate, from 0


@dataclass
class _Replicate:
    """What one replicate of the judge found in all parts of a transcript."""

    hits: dict[str, list[Hit]] = field(default_factory=lambda: {mode: [] for mode in JUDGED})
    discarded: Counter[str] = field(default_factory=Counter)
    unread: list[tuple[range, str]] = field(default_factory=list)  # steps, and the cause


def judge(
    trajectory: Trajectory, settings: JudgeSettings, rubric: str | None, ask: Ask
) -> dict[str, Finding]:
    """Return a finding for each judged mode, by `rubric` or, if that is None, the built-in one. A
    failed call raises ModelError, but a request that the server rejects leaves a part unread."""
    system, room = system_prompt(settings, rubric)
    if not trajectory.steps:
        return dict.fromkeys(JUDGED, Finding.lacking("the run has no steps"))
    transcript = transcribe(trajectory, room)
    readings = [
        _run_replicate(trajectory, transcript.parts, system, ask, replicate)
        for replicate in range(settings.replicates)
    ]
    return {mode: _finding(mode, readings, transcript.notes) for mode in JUDGED}


def system_prompt(settings: JudgeSettings, rubric: str | None) -> tuple[str, int]:
    """Return the system message and the characters left for the run, or raise InputError."""
    rubric = (_read_prompt("rubric.md") if rubric is None else rubric).strip()
    if not rubric:
        raise InputError(f"protocol.judge.rubric: {settings.rubric or 'the rubric'} is empty")
    system = f"{_read_prompt('instructions.txt')}\n{rubric}"
    taken = len(system) + len(json.dumps(SCHEMA))
    if settings.context < taken + LEAST_ROOM:
        raise InputError(
            f"protocol.judge.context: the rubric and instructions take {taken} of "
            f"{settings.context} characters, which leaves no room for a run; "
            f"shorten the rubric, or set context to at least {taken + LEAST_ROOM}"
        )
    return system, settings.context - taken


@cache
def _read_prompt(name: str) -> str:
    return files("ledger.stages.agent.judge").joinpath(name).read_text("utf-8")


def _run_replicate(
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
            claims = read_claims(reply)
        except ValueError as error:
            reading.unread.append((part.steps, f"unusable reply: {error}"))
            continue
        for mode in JUDGED:
            checked = [check_claim(claim, run, part) for claim in claims[mode]]
            reading.hits[mode] += filter(None, checked)
            reading.discarded[mode] += checked.count(None)
    return reading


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
