"""The contract audit: two blind calls on whether a task is fair. It never changes a contract."""

from ledger.stages.design.frozen import Trial
from ledger.stages.events.records import Metrics
from ledger.stages.models.messages import Reply, Request
from ledger.stages.models.structured import closed_object, converted, json_reply
from ledger.stages.repair.evaluator import TaskEvaluator
from ledger.stages.repair.views import QUESTIONS, auditor_view

_REPLICATES = 2
_SCHEMA = closed_object(
    {"reason": {"type": "string"}}
    | {name: {"type": "boolean"} for name in QUESTIONS}
    | {"disputed": {"type": "array", "items": {"type": "integer"}}}
)


def request_for(evaluator: TaskEvaluator) -> Request:
    return evaluator.request(evaluator.settings.prompt, auditor_view(evaluator.task), _SCHEMA)


def audit(evaluator: TaskEvaluator, trial: Trial) -> Metrics:
    """Return R1 to R5: true where both replicates said no, undefined if a reply was rejected."""
    opinions = []
    for replicate in range(_REPLICATES):
        key = evaluator.call_key(trial, "audit", evaluator.settings.prompt, replicate)
        reply = evaluator.effects.ask(trial, key, lambda: request_for(evaluator))
        if opinion := _opinion(reply, len(evaluator.task.assertions)):
            opinions.append(opinion)
    rejected: Metrics = {"rejected": _REPLICATES - len(opinions)}
    if len(opinions) < _REPLICATES:
        return rejected | dict.fromkeys([*QUESTIONS, "flagged", "agreement"])
    (first, first_disputes), (second, second_disputes) = opinions
    denied = first & second
    disputed = first_disputes & second_disputes if denied & {"R3", "R4"} else set()
    return {
        **rejected,
        **{name: name in denied for name in QUESTIONS},
        "flagged": bool(denied),
        "agreement": 1 - len(first ^ second) / len(QUESTIONS),
        **{f"disputes_{number}": True for number in sorted(disputed)},
    }


def flags(item: str, metrics: Metrics) -> list[str]:
    """Return the reason of each audit flag that these metrics call for."""
    return [
        f"A model's judgement of {item}: both replicates deny {name}, that {claim}"
        for name, claim in QUESTIONS.items()
        if metrics.get(name)
    ]


def _opinion(reply: Reply, assertions: int) -> tuple[set[str], set[int]] | None:
    """Return a usable reply's denied claims, and its disputed assertions, numbered from 1."""
    try:
        body = json_reply(reply)
        denied = {name for name in QUESTIONS if not converted(body.get(name), bool)}
        disputed = converted(body.get("disputed", []), set[int])
    except ValueError:
        return None
    return (denied, disputed) if all(1 <= number <= assertions for number in disputed) else None
