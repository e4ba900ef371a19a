"""From replies to metrics. The runner and the audit both use this."""

import json
import re
from collections.abc import Callable
from dataclasses import replace

from ledger.stages.components import Versions
from ledger.stages.events.effects import Job, Observation
from ledger.stages.events.records import Metrics
from ledger.stages.models.messages import Reply
from ledger.stages.prompt.executed import PROGRAMS, Expected, ScoringJob
from ledger.stages.prompt.patterns import last_match
from ledger.stages.prompt.protocol import FINISH_METRICS, USAGE_METRICS, PromptProtocol
from ledger.stages.prompt.reasoning import without_reasoning
from ledger.stages.prompt.scorers import SCORERS
from ledger.strictjson import Json

JUDGE_FAILURE = "judge"  # the cause of a trial's failure, when the judge gave no score


def answer_of(reply: Reply) -> str:
    if not reply.tool_calls:
        return reply.text
    calls = [{"name": call.name, "arguments": _parsed(call.arguments)} for call in reply.tool_calls]
    return json.dumps(calls, ensure_ascii=False, sort_keys=True)


def as_scored(protocol: PromptProtocol, versions: Versions, reply: Reply) -> Reply:
    """Return the reply as the frozen scorer sees it. One that only reasons counts as empty."""
    if not protocol.drops_reasoning(versions):
        return reply
    text = without_reasoning(reply.text)
    is_empty = reply.finish == "stop" and not (text.strip() or reply.tool_calls)
    return replace(reply, text=text, finish="empty" if is_empty else reply.finish)


def reply_metrics(reply: Reply) -> Metrics:
    flags: Metrics = {kind: reply.finish == kind for kind in FINISH_METRICS}
    return flags | {name: getattr(reply, name) for name in USAGE_METRICS}


def scored(
    protocol: PromptProtocol, versions: Versions, fields: dict[str, Json], reply: Reply
) -> Metrics:
    """Score a reply. An empty or refused one scores 0, and a truncated one as far as it got."""
    reply = as_scored(protocol, versions, reply)
    answer = _extracted(protocol, versions, reply)
    scorer, targets = SCORERS.at(protocol.scorer_name, versions), protocol.targets(fields, versions)
    marks = [None if answer is None else scorer(answer, t, protocol.leniency) for t in targets]
    return {"score": int(any(marks)), "answered": marks[0] is not None} | reply_metrics(reply)


def executed(
    protocol: PromptProtocol,
    versions: Versions,
    fields: dict[str, Json],
    reply: Reply,
    execute: Callable[[Job], Observation],
) -> Metrics:
    """Score a reply by a program, which `execute` runs or finds in the log."""
    reply = as_scored(protocol, versions, reply)
    answer, mark, timed_out = _extracted(protocol, versions, reply), None, False
    if answer is not None and (scoring := job_for(protocol, versions, fields, answer)):
        observed = execute(scoring.job)
        mark, timed_out = scoring.mark(observed), observed.exit == "timeout"
    own: Metrics = {"score": int(bool(mark)), "answered": mark is not None, "timed_out": timed_out}
    return own | reply_metrics(reply)


def job_for(
    protocol: PromptProtocol, versions: Versions, fields: dict[str, Json], answer: str
) -> ScoringJob | None:
    expected = Expected(protocol.targets(fields, versions), *protocol.code_context(fields))
    return PROGRAMS.at(protocol.scorer_name, versions)(answer, expected, protocol.time_limit)


def judged(reply: Reply, grade: Reply) -> Metrics:
    """Score a reply by its judge's `grade`. Raises ValueError unless that is from 0 to 1."""
    text = re.sub(r"\A```(?:json)?|```\Z", "", grade.text.strip())
    verdict = _parsed(text) if grade.finish == "stop" else None
    score = verdict.get("score") if isinstance(verdict, dict) else None
    if score is None or type(score) not in (int, float) or not 0 <= score <= 1:
        raise ValueError(f"the judge gave no score from 0 to 1 ({grade.finish}): {text!r:.500}")
    return {"score": score} | reply_metrics(reply)


def _extracted(protocol: PromptProtocol, versions: Versions, reply: Reply) -> str | None:
    if reply.finish in ("empty", "refused"):
        return None
    answer = answer_of(reply)
    if protocol.drops_reasoning(versions) and not answer.strip():  # cut off while it reasoned
        return None
    return last_match(protocol.extract, answer) if protocol.extract else answer


def _parsed(text: str) -> Json:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
