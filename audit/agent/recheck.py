"""Following each run through its recorded steps and replies, and classifying it again."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

import msgspec

from ledger import InputError, Problem, UnreadableError
from ledger.audit.verify.checklist import Recheck
from ledger.audit.verify.replies import recorded_reply
from ledger.blobs import Blob, is_sealed
from ledger.errors import NewerError
from ledger.stages.agent.assessment import assess, content_of, flags_for
from ledger.stages.agent.modes import METHOD, MODES, classify
from ledger.stages.agent.records import Ended, Observed, Stepped
from ledger.stages.agent.rules.settings import RuleSettings
from ledger.stages.agent.tools import ToolRequest
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.design.frozen import Trial
from ledger.stages.events.calls import MODEL_FAILURE
from ledger.stages.events.effects import EffectResult
from ledger.stages.events.history import History, Logged, Stage
from ledger.stages.events.records import REDACTED, Effect, FlagRaised, TrialFinished
from ledger.stages.inputs.toml import validate
from ledger.stages.models.messages import NoReplyError, Reply, Request

_UNUSABLE = InputError, LookupError, ValueError, RecursionError, msgspec.MsgspecError


def recheck(history: History, stage: Stage) -> Recheck:
    result, flags = Recheck(), _flags_of_hits(history, stage.name)
    for name, outcome in stage.outcomes.items():
        with _counted(result, outcome.seq, "runs rest on content that is sealed or redacted"):
            _recheck_trial(history, stage, outcome, flags[name])
    what = "runs' commands and hidden tests gave what is recorded; only `ledger replay` checks that"
    result.unchecked[what] = len(stage.outcomes)
    return result


def recheck_observations(history: History, start: int) -> Recheck:
    result, flags = Recheck(), _flags_of_hits(history, None)
    for event in history.observations[start:]:
        if event.record.method > METHOD:
            raise NewerError(f"event {event.seq} was classified by newer rules; upgrade ledger")
        with _counted(result, event.seq, "observed runs were redacted"):
            _recheck_observation(history, event, flags[event.seq])
    what = "observed runs were imported; nothing shows how they were produced or chosen"
    result.unchecked[what] = len(history.observations) - start
    return result


@contextmanager
def _counted(result: Recheck, seq: int, if_unreadable: str) -> Iterator[None]:
    """Counts the run of event `seq` as checked, as unchecked, or as a problem."""
    try:
        yield
        result.checked += 1
    except UnreadableError:
        result.unchecked[if_unreadable] += 1
    except _UNUSABLE as error:
        result.problems.append(Problem(seq, str(error)))


def _flags_of_hits(history: History, stage: str | None) -> dict[object, list[FlagRaised]]:
    """By the trial or event that they are on."""
    found: dict[object, list[FlagRaised]] = defaultdict(list)
    for flag in history.flags.values():
        if (record := flag.raised.record).mode and record.stage == stage:
            found[record.trial or record.event].append(record)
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
    setting = AgentTrial(frozen, frozen.trials[record.trial])
    recorded = _RecordedRun(history, stage, setting, outcome)
    try:
        assessed = assess(setting, recorded, recorded)
    except NoReplyError:
        if record.cause == MODEL_FAILURE:
            return
        raise ValueError("a reply that it needs is not recorded") from None
    if record.cause or assessed.metrics != record.metrics:
        raise ValueError("its outcome does not follow from its recorded steps")
    if sorted(recorded.used) != sorted(record.uses):
        raise ValueError("it does not name the events on which it rests")
    for name, content in assessed.content.items():
        if frozen.read(outcome.blobs[name]) != content:
            raise ValueError(f"its {name} blob does not follow from its recorded steps")
    if assessed.flags != flags:
        raise ValueError("its flags are not those of its hits")


def _check_public_facts(history: History, record: TrialFinished, flags: list[FlagRaised]) -> None:
    """These need no blob, so neither a seal nor a redaction can hide a lie about them."""
    used = [history.event(seq).record for seq in record.uses]
    solved = [each.solved for each in used if isinstance(each, Ended)]
    steps = sum(isinstance(each, Stepped) for each in used)
    metrics = record.metrics
    if solved != [metrics.get("solved")] or steps != metrics.get("steps"):
        raise ValueError("its outcome does not follow from its recorded steps")
    if {flag.mode for flag in flags} != {mode for mode in MODES if metrics.get(mode)}:
        raise ValueError("its flags are not those of its hits, or its outcome does not follow them")


def _recheck_observation(
    history: History, event: Logged[Observed], flags: list[FlagRaised]
) -> None:
    blobs = {name: history.log.blob(ref) for name, ref in event.blobs.items()}
    trajectory = msgspec.json.decode(blobs["trajectory"], type=Trajectory)
    rules = validate(RuleSettings, "its rules", msgspec.json.decode(blobs["rules"]))
    findings = classify(trajectory, rules, event.record.method)
    if content_of(trajectory, findings)["findings"] != blobs["findings"]:
        raise ValueError("its findings do not follow from its trajectory")
    if list(flags_for(findings, event=event.seq)) != flags:
        raise ValueError("its flags are not those of its hits")


class _RecordedRun:
    """Effects and a sandbox that do nothing: each effect is found in the log before the outcome."""

    name = "none"

    def __init__(
        self, history: History, stage: Stage, setting: AgentTrial, outcome: Logged[TrialFinished]
    ) -> None:
        self._history, self._stage, self._setting, self._outcome = history, stage, setting, outcome
        self.used: set[int] = set()

    def perform(self, order: ToolRequest) -> NoReturn:
        raise RuntimeError("reading never executes")

    def effect(self, key: str, make: Callable[[], EffectResult]) -> EffectResult:
        if (seq := self._find(key)) is None:
            raise ValueError("a step that it needs is not recorded")
        event, frozen = self._history.event(seq), self._setting.frozen
        assert isinstance(event.record, Effect)
        refs = {name: ref for name, ref in event.blobs.items() if name != "tests"}
        if frozen.seal is None and any(map(is_sealed, refs.values())):
            raise UnreadableError("it is sealed")
        return EffectResult(
            event.record, {n: Blob(ref, frozen.stored(ref)) for n, ref in refs.items()}
        )

    def ask(
        self, trial: Trial, key: str, request: Callable[[], Request], model: str | None = None
    ) -> Reply:
        """The request is not made again: its template is a program, and only replay runs those."""
        model = model or self._setting.agent
        if (seq := self._find(key)) is not None:
            return recorded_reply(self._history, self._setting.frozen, seq, model)
        if trial.id not in self._stage.calls.failed_trials:
            raise ValueError("a reply that it needs is not recorded, and none of its calls failed")
        raise NoReplyError(model, "no reply", rejected=self._outcome.record.cause is None)

    def _find(self, key: str) -> int | None:
        seq = self._stage.effects.get(key)
        if seq is None or seq > self._outcome.seq:
            return None
        self.used.add(seq)
        return seq
