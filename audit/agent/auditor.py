"""Verifying an agent stage, by following each run through its recorded steps, and showing it."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NoReturn

import msgspec

from ledger import UnreadableError
from ledger.audit.agent.runs import ClassifiedRun, disputes, runs_of
from ledger.audit.agent.summary import ModeSummary
from ledger.audit.analysis.provenance import of_trials
from ledger.audit.figures import Bars
from ledger.audit.tables import Table, TrialSelection, count
from ledger.audit.verify.auditor import Auditor
from ledger.audit.verify.checklist import Recheck
from ledger.audit.verify.classifications import require_same_findings
from ledger.audit.verify.replies import recorded_reply
from ledger.blobs import Blob, is_sealed
from ledger.stages.agent.assessment import assess
from ledger.stages.agent.modes import JUDGED, MODES
from ledger.stages.agent.policies import POLICIES
from ledger.stages.agent.records import Ended, Stepped
from ledger.stages.agent.tools import ToolRequest
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.components import same_facts
from ledger.stages.design.frozen import Trial
from ledger.stages.design.schema import MODEL
from ledger.stages.events.calls import MODEL_FAILURE
from ledger.stages.events.effects import EffectResult
from ledger.stages.events.history import History
from ledger.stages.events.records import REDACTED, Effect, FlagRaised, TrialFinished
from ledger.stages.events.stage import Logged, Stage
from ledger.stages.models.messages import NoReplyError, Reply, Request


def recheck(history: History, stage: Stage) -> Recheck:
    result, flags = Recheck(), history.hit_flags(stage.name)
    for name, outcome in stage.outcomes.items():
        with result.recomputing(outcome.seq, "runs rest on content that is sealed or redacted"):
            _recheck_trial(history, stage, outcome, flags[name])
    what = "runs' commands and hidden tests gave what is recorded; only `ledger replay` checks that"
    result.unchecked[what] = len(stage.outcomes)
    return result


class AgentAuditor(Auditor):
    recheck = staticmethod(recheck)

    @staticmethod
    def tables(history: History, stage: Stage) -> list[Table]:
        trials: dict[int | None, str] = {event.seq: name for name, event in stage.outcomes.items()}

        def select(runs: Iterable[ClassifiedRun]) -> list[TrialSelection]:
            return of_trials(stage, (trials[run.event] for run in runs))

        return ModeSummary(runs_of(stage), select).tables(disputes(history, stage))

    @staticmethod
    def figures(history: History, stage: Stage) -> list[Bars]:
        return ModeSummary(runs_of(stage)).figures()

    @staticmethod
    def caveats(history: History, stage: Stage) -> list[str]:
        design, found = stage.frozen.design, []
        if scripted := [str(agent) for agent in design.factors[MODEL] if agent in POLICIES]:
            found.append(f"Scripted, and so no evidence about any model: {', '.join(scripted)}.")
        for judge in design.protocol.helpers():
            found.append(f"{', '.join(JUDGED)} are the judgements of the model {judge}.")
        if by_mode := disputes(history, stage):
            found.append(f"Disputed, and still counted: {count(by_mode.total(), 'hit')}.")
        return found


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


@dataclass
class _RecordedRun:
    """Effects and a sandbox that do nothing: each effect is found in the log before the outcome."""

    history: History
    stage: Stage
    agent_trial: AgentTrial
    outcome: Logged[TrialFinished]
    used: set[int] = field(default_factory=set)
    name: str = "none"

    def perform(self, order: ToolRequest) -> NoReturn:
        raise RuntimeError("reading never executes")

    def effect(self, key: str, make: Callable[[], EffectResult]) -> EffectResult:
        if (seq := self._find(key)) is None:
            raise ValueError("a step that it needs is not recorded")
        event, frozen = self.history.event(seq), self.agent_trial.frozen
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
        model = model or self.agent_trial.agent
        if (seq := self._find(key)) is not None:
            return recorded_reply(self.history, self.agent_trial.frozen, seq, model)
        if trial.id not in self.stage.calls.failed_trials:
            raise ValueError("a reply that it needs is not recorded, and none of its calls failed")
        raise NoReplyError(model, "no reply", rejected=self.outcome.record.cause is None)

    def _find(self, key: str) -> int | None:
        seq = self.stage.effects.get(key)
        if seq is None or seq > self.outcome.seq:
            return None
        self.used.add(seq)
        return seq
