"""Recomputing a prompt stage's scores from its recorded replies."""

from ledger.audit.verify.auditor import Auditor
from ledger.audit.verify.checklist import Recheck
from ledger.audit.verify.replies import recorded_reply
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.events.calls import MODEL_FAILURE, ModelReplied, call_key
from ledger.stages.events.history import History, Stage
from ledger.stages.events.records import REDACTED, Metrics, TrialFinished
from ledger.stages.models.messages import Reply
from ledger.stages.prompt import scoring
from ledger.stages.prompt.protocol import PromptProtocol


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
    if len(record.uses) > len(models):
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
        return None, scoring.scored(
            protocol, frozen.versions, frozen.fields(trial.item), replies[0]
        )
    try:
        return None, scoring.judged(*replies)
    except ValueError:
        return scoring.JUDGE_FAILURE, {}


def _reply(history: History, frozen: FrozenDesign, trial: Trial, name: str, seq: int) -> Reply:
    event, model = history.event(seq), frozen.design.models[name]
    place = trial.item.id, trial.condition, trial.repeat
    if not isinstance(event.record, ModelReplied) or event.record.effect != call_key(
        model, event.blobs.get("request", ""), *place, 0
    ):
        raise ValueError(f"event {seq}, on which it rests, is no reply of {name} to this trial")
    return recorded_reply(history, frozen, seq, name)
