"""The contract audit: two blind calls on whether a task is fair. It never changes a contract."""

from dataclasses import dataclass

from ledger.stages.design.frozen import Trial
from ledger.stages.events.records import Metrics
from ledger.stages.models.messages import Reply, Request
from ledger.stages.models.structured import closed_object, json_reply
from ledger.stages.repair.evaluator import TaskEvaluator, settings_of
from ledger.stages.repair.roles import render, role_key
from ledger.stages.repair.views import QUESTIONS, auditor_view

_REPLICATES = 2
_SCHEMA = closed_object(
    {"reason": {"type": "string"}}
    | {name: {"type": "boolean"} for name in QUESTIONS}
    | {"disputed": {"type": "array", "items": {"type": "integer"}}}
)


@dataclass(frozen=True)
class _Opinion:
    denied: set[str]
    disputed: set[int]  # assertions, from 1


def request_for(evaluator: TaskEvaluator) -> Request:
    prompt = settings_of(evaluator.frozen).prompt or ""
    return Request.asking(render(evaluator, prompt, auditor_view(evaluator.task)), schema=_SCHEMA)


def audit(evaluator: TaskEvaluator, trial: Trial) -> Metrics:
    """Return R1 to R5: true where both replicates said no, undefined if a reply was rejected."""
    prompt, assertions = settings_of(evaluator.frozen).prompt, len(evaluator.task.assertions)
    replies = [
        evaluator.effects.ask(
            trial, role_key(evaluator, trial, "audit", prompt, n), lambda: request_for(evaluator)
        )
        for n in range(_REPLICATES)
    ]
    opinions = [opinion for reply in replies if (opinion := _read(reply, assertions))]
    rejected: Metrics = {"rejected": _REPLICATES - len(opinions)}
    if len(opinions) < _REPLICATES:
        return rejected | dict.fromkeys([*QUESTIONS, "flagged", "agreement"])
    first, second = opinions
    denied = first.denied & second.denied
    disputed = first.disputed & second.disputed if denied & {"R3", "R4"} else set()
    return {
        **rejected,
        **{name: name in denied for name in QUESTIONS},
        "flagged": bool(denied),
        "agreement": 1 - len(first.denied ^ second.denied) / len(QUESTIONS),
        **{f"disputes_{number}": True for number in sorted(disputed)},
    }


def flags(item: str, metrics: Metrics) -> list[str]:
    """Return the reason of each audit flag that these metrics call for."""
    return [
        f"A model's judgement of {item}: both replicates deny {name}, that {claim}"
        for name, claim in QUESTIONS.items()
        if metrics.get(name)
    ]


def _read(reply: Reply, assertions: int) -> _Opinion | None:
    try:
        body = json_reply(reply)
    except ValueError:
        return None
    disputed = body.get("disputed", [])
    if not all(isinstance(body.get(name), bool) for name in QUESTIONS):
        return None
    if not isinstance(disputed, list) or not all(
        type(number) is int and 1 <= number <= assertions for number in disputed
    ):
        return None
    return _Opinion({name for name in QUESTIONS if not body[name]}, set(disputed))
