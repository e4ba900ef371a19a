"""Following each run through its recorded steps and replies, and classifying it again."""

from collections.abc import Callable
from typing import NoReturn

import msgspec

from ledger import UnreadableError
from ledger.audit.verify.checklist import Recheck
from ledger.audit.verify.classifications import require_same_findings
from ledger.audit.verify.replies import recorded_reply
from ledger.blobs import Blob, is_sealed
from ledger.stages.agent.assessment import assess
from ledger.stages.agent.modes import MODES
from ledger.stages.agent.records import Ended, Stepped
from ledger.stages.agent.tools import ToolRequest
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.components import same_facts
from ledger.stages.design.frozen import Trial
from ledger.stages.events.calls import MODEL_FAILURE
from ledger.stages.events.effects import EffectResult
from ledger.stages.events.history import History, Logged, Stage
from ledger.stages.events.records import REDACTED, Effect, FlagRaised, TrialFinished
from ledger.stages.models.messages import NoReplyError, Reply, Request


def recheck(history: History, stage: Stage) -> Recheck:
    result, flags = Recheck(), history.hit_flags(stage.name)
    for name, outcome in stage.outcomes.items():
        with result.recomputing(outcome.seq, "runs rest on content that is sealed or redacted"):
            _recheck_trial(history, stage, outcome, flags[name])
    what = "runs' commands and hidden tests gave what is recorded; only `ledger replay` checks that"
    result.unchecked[what] = len(stage.outcomes)
    return result


def _recheck_trial(
    history: History, stage: Stage, outcome: Logged[TrialFinished], flags: list[FlagRaised]
) -> None:
    record, frozen = outcome.record, stage.planned_by(outcome.record.trial)
    assert frozen is not None
    if record.cause == REDACTED and history.redacted_before(outcome.seq):
        raise UnreadableError("it failed for want of redacted content")
    if not record.cause:
        _check_public_facts(history, record, flags)
    agent_trial = AgentTrial(frozen, frozen.trials[record.trial])
    recorded = _RecordedRun(history, stage, agent_trial, outcome)
    used = f"under {', '.join(frozen.trial_components)}"
    try:
        assessed = assess(agent_trial, recorded, recorded)
    except NoReplyError:
        if record.cause == MODEL_FAILURE:
            return
        raise ValueError(f"a reply that it needs {used} is not recorded") from None
    except ValueError as error:
        raise ValueError(f"{error} ({used})") from None
    if record.cause:
        raise ValueError("its outcome does not follow from its recorded steps")
    trajectory, findings = (frozen.read(outcome.blobs[n]) for n in ("trajectory", "findings"))
    if not same_facts(assessed.trajectory, msgspec.json.decode(trajectory, type=Trajectory)):
        raise ValueError(f"its trajectory blob does not follow from its recorded steps {used}")
    require_same_findings(assessed.findings, findings, frozen.versions)
    if assessed.metrics != record.metrics:
        raise ValueError("its outcome does not follow from its recorded steps")
    if sorted(recorded.used) != sorted(record.uses):
        raise ValueError("it does not name the events on which it rests")
    if not same_facts(assessed.flags, flags):
        raise ValueError("its flags are not those of its hits")


def _check_public_facts(history: History, record: TrialFinished, flags: list[FlagRaised]) -> None:
    """Check what needs no blob, so that neither a seal nor a redaction can hide a lie about it."""
    used = [history.event(seq).record for seq in record.uses]
    solved = [each.solved for each in used if isinstance(each, Ended)]
    steps = sum(isinstance(each, Stepped) for each in used)
    metrics = record.metrics
    if solved != [metrics.get("solved")] or steps != metrics.get("steps"):
        raise ValueError("its outcome does not follow from its recorded steps")
    if {flag.mode for flag in flags} != {mode for mode in MODES if metrics.get(mode)}:
        raise ValueError("its flags are not those of its hits, or its outcome does not follow them")


class _RecordedRun:
    """Effects and a sandbox that do nothing: each effect is found in the log before the outcome."""

    name = "none"

    def __init__(
        self,
        history: History,
        stage: Stage,
        agent_trial: AgentTrial,
        outcome: Logged[TrialFinished],
    ) -> None:
        self._history, self._stage, self._agent_trial, self._outcome = (
            history,
            stage,
            agent_trial,
            outcome,
        )
        self.used: set[int] = set()

    def perform(self, order: ToolRequest) -> NoReturn:
        raise RuntimeError("reading never executes")

    def effect(self, key: str, make: Callable[[], EffectResult]) -> EffectResult:
        if (seq := self._find(key)) is None:
            raise ValueError("a step that it needs is not recorded")
        event, frozen = self._history.event(seq), self._agent_trial.frozen
        assert isinstance(event.record, Effect)
        refs = {name: ref for name, ref in event.blobs.items() if name != "tests"}
        if frozen.seal is None and any(map(is_sealed, refs.values())):
            raise UnreadableError("it is sealed")
        blobs = {name: Blob(ref, frozen.stored(ref)) for name, ref in refs.items()}
        return EffectResult(event.record, blobs)

    def ask(
        self, trial: Trial, key: str, request: Callable[[], Request], model: str | None = None
    ) -> Reply:
        """Find the reply. The request is not rebuilt, since only a replay runs templates."""
        model = model or self._agent_trial.agent
        if (seq := self._find(key)) is not None:
            return recorded_reply(self._history, self._agent_trial.frozen, seq, model)
        if trial.id not in self._stage.calls.failed_trials:
            raise ValueError("a reply that it needs is not recorded, and none of its calls failed")
        raise NoReplyError(model, "no reply", rejected=self._outcome.record.cause is None)

    def _find(self, key: str) -> int | None:
        seq = self._stage.effects.get(key)
        if seq is None or seq > self._outcome.seq:
            return None
        self.used.add(seq)
        return seq
