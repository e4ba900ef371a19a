"""Recomputing a prompt stage's scores from its recorded replies."""

from collections.abc import Sequence
from functools import partial

import msgspec

from ledger.audit.verify.auditor import Auditor
from ledger.audit.verify.checklist import Recheck
from ledger.audit.verify.replies import recorded_reply
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.events.calls import MODEL_FAILURE, ModelReplied, call_key
from ledger.stages.events.effects import Job, Observation, execution_key
from ledger.stages.events.history import History
from ledger.stages.events.records import REDACTED, Executed, Metrics, TrialFinished
from ledger.stages.events.stage import Stage
from ledger.stages.models.messages import Reply
from ledger.stages.prompt import scoring
from ledger.stages.prompt.protocol import PromptProtocol

# sympy can evaluate the text that it parses, can take any time, and changes between versions. So
# `math` is left to a replay, as a reply's code is.
_EXECUTED = "scores rest on a recorded execution; only `ledger replay` runs it again"


def recheck(history: History, stage: Stage) -> Recheck:
    """Score each reply again. Templates are programs, so only a replay checks the prompts."""
    result = Recheck()
    for name, outcome in stage.outcomes.items():
        frozen = stage.planned_by(name)
        assert frozen is not None
        protocol, record = frozen.design.protocol, outcome.record
        assert isinstance(protocol, PromptProtocol)
        if protocol.own_scorer:
            result.unchecked["scores come from the author's own code; only replay checks them"] += 1
        elif record.cause == REDACTED and history.redacted_before(outcome.seq):
            result.unchecked["trials failed for want of redacted content"] += 1
        else:
            result.unchecked[_EXECUTED] += protocol.runs_a_program and len(record.uses) > 1
            why = "sealed" if stage.sealed else "redacted"
            with result.recomputing(outcome.seq, f"scores rest on content that is {why}"):
                expected = _outcome(history, stage, frozen, protocol, record)
                if expected != (record.cause, record.metrics):
                    used = ", ".join(frozen.trial_components)
                    raise ValueError(f"it does not follow from the recorded replies under {used}")
    what = "trials' prompts were made from the template; only `ledger replay` checks how"
    result.unchecked[what] = len(stage.outcomes)
    return result


class PromptAuditor(Auditor):
    recheck = staticmethod(recheck)


def _outcome(
    history: History,
    stage: Stage,
    frozen: FrozenDesign,
    protocol: PromptProtocol,
    record: TrialFinished,
) -> tuple[str | None, Metrics]:
    trial = frozen.trials[record.trial]
    models = [str(trial.condition["model"]), *protocol.helpers()]
    if len(record.uses) > len(models) + protocol.runs_a_program:
        raise ValueError("it rests on more replies than its trial asks for")
    replies = [
        _reply(history, frozen, trial, *use) for use in zip(models, record.uses, strict=False)
    ]
    # Otherwise an author could ask again and keep the better reply, or disown a bad one.
    if unused := set(stage.calls.replies.get(trial.id, ())).difference(record.uses):
        raise ValueError(f"it passes over its trial's reply at event {min(unused)}")
    if len(replies) < len(models):
        if trial.id not in stage.calls.failed_trials:
            raise ValueError("it has no reply, and no call of its trial failed")
        return MODEL_FAILURE, {}
    if protocol.judge is None:
        scored = protocol, frozen.versions, frozen.fields(trial.item), replies[0]
        if protocol.runs_a_program:
            execute = partial(_observation, history, frozen, trial, record.uses[1:])
            return None, scoring.executed(*scored, execute)
        return None, scoring.scored(*scored)
    try:
        return None, scoring.judged(
            *(scoring.as_scored(protocol, frozen.versions, reply) for reply in replies)
        )
    except ValueError:
        return scoring.JUDGE_FAILURE, {}


def _observation(
    history: History, frozen: FrozenDesign, trial: Trial, uses: Sequence[int], job: Job
) -> Observation:
    """Return what the log says came of this very job. Nothing is run."""
    if not uses:
        raise ValueError("its score needs an execution, and it rests on none")
    event, blobs = history.event(uses[0]), job.blobs(frozen.text_seal)
    if not (
        isinstance(event.record, Executed)
        and event.record.effect == execution_key(job, blobs, "", trial.repeat, False)
        and all(event.blobs.get(name) == blob.ref for name, blob in blobs.items())
    ):
        raise ValueError(f"event {uses[0]}, on which it rests, is not the execution of its reply")
    return msgspec.json.decode(frozen.read(event.blobs["observation"]), type=Observation)


def _reply(history: History, frozen: FrozenDesign, trial: Trial, name: str, seq: int) -> Reply:
    event, model = history.event(seq), frozen.design.models[name]
    place = trial.item.id, trial.condition, trial.repeat
    if not isinstance(event.record, ModelReplied) or event.record.effect != call_key(
        model, event.blobs.get("request", ""), *place, 0
    ):
        raise ValueError(f"event {seq}, on which it rests, is no reply of {name} to this trial")
    return recorded_reply(history, frozen, seq, name)
