"""Whether a hypothesis runs again what another stage has run."""

from collections import defaultdict
from collections.abc import Iterable

from ledger.audit.analysis.selection import EarlierResults, ItemHistory
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.stages.design.frozen import Trial
from ledger.stages.design.hypotheses import STAGE
from ledger.stages.design.schema import describe, in_arm
from ledger.stages.events.history import History, Stage

_Results = dict[str, list[float]]  # each item's values of a metric


def repeated_stage(history: History, claim: FrozenHypothesis) -> str | None:
    """Return the stage that a hypothesis repeats by method 1's rule: any one trial is enough."""
    others = (s for s in history.stages.values() if s.name not in claim.hypothesis.baselines)
    return next((s.name for s in others if _has_trials_of(history, claim, claim.trials, s)), None)


def rerun_stages(seen: ItemHistory, claim: FrozenHypothesis) -> list[str]:
    """Return the stages that had run its arms on some of its items, if that is so of every arm.

    One new arm makes a new experiment. But a new name does not make an arm new, so the requests
    and the results are compared as well as the frozen inputs.
    """
    history, stages = seen.history, dict[str, None]()
    earlier = [
        e for e in seen.results_on(claim.frozen) if e.first_seen and e.stage is not claim.stage
    ]
    for arm in (arm for arm in claim.cells.values() if arm.stage is claim.stage):
        found = [
            other.name
            for other in history.stages.values()
            if _has_trials_of(history, claim, arm.trials, other)
        ]
        found += [
            e.stage.name
            for e in earlier
            if e.stage.name not in found
            if _same_requests(history, claim, arm.trials, e) or _same_results(claim, arm.trials, e)
        ]
        if not found:
            return []
        stages |= dict.fromkeys(found)
    return list(stages)


def made_calls(claim: FrozenHypothesis) -> bool:
    """Return whether any of its finished trials rests on a model's reply."""
    replies = {seq for seqs in claim.stage.calls.replies.values() for seq in seqs}
    outcomes = filter(None, (claim.stage.outcomes.get(trial.id) for trial in claim.trials))
    return any(not replies.isdisjoint(outcome.record.uses) for outcome in outcomes)


def has_same_results(seen: ItemHistory, claim: FrozenHypothesis, stage: str) -> bool:
    """Return whether each of its own arms has, item for item, results that `stage` had."""
    earlier = [e for e in seen.results_on(claim.frozen) if e.stage.name == stage]
    own = (arm.trials for arm in claim.cells.values() if arm.stage is claim.stage)
    return all(any(_same_results(claim, trials, e, 1) for e in earlier) for trials in own)


def _has_trials_of(
    history: History, claim: FrozenHypothesis, trials: list[Trial], other: Stage
) -> bool:
    """Return whether `other` ran one of these trials, and planned or ran it first."""
    frozen = claim.frozen
    if other is claim.stage or not other.starts:
        return False
    if not any(frozen.resembles(version.frozen) for version in other.versions):
        return False
    planned, started = _firsts(claim, claim.stage)
    they_planned, they_started = _firsts(claim, other)
    return any(
        they_planned[same] < planned[same]
        or they_started[same] < started.get(same, history.log.size)
        for same in set(map(frozen.fingerprint, trials)) & they_started.keys()
    )


def _firsts(claim: FrozenHypothesis, stage: Stage) -> tuple[dict[str, int], dict[str, int]]:
    """Return the events that first planned, and first started, each trial's fingerprint."""
    planned: dict[str, int] = {}
    started: dict[str, int] = {}
    seen: set[str] = set()
    for version in stage.versions:
        for name, trial in version.frozen.trials.items():
            if name in seen or _is_baseline(claim, stage, trial):
                continue
            seen.add(name)
            fingerprint = version.frozen.fingerprint(trial)
            planned.setdefault(fingerprint, version.seq)
            if starts := stage.starts.get(name):
                started[fingerprint] = min(starts[0], started.get(fingerprint, starts[0]))
    return planned, started


def _is_baseline(claim: FrozenHypothesis, stage: Stage, trial: Trial) -> bool:
    """Return whether it is in the arm with which the hypothesis compares. That may be run again."""
    return any(
        arm.keys() - {STAGE} <= trial.condition.keys() and in_arm(trial.condition, arm)
        for arm in claim.hypothesis.arms.values()
        if arm.get(STAGE) == stage.name
    )


def _earlier_trials(claim: FrozenHypothesis, earlier: EarlierResults) -> Iterable[Trial]:
    """Yield the other stage's trials on shared items that had finished when it was frozen."""
    for name, trial in earlier.version.frozen.trials.items():
        outcome = earlier.stage.outcomes.get(name)
        known = outcome and outcome.seq < claim.since.seq and trial.item.id in earlier.names
        if known and not _is_baseline(claim, earlier.stage, trial):
            yield trial


def _same_requests(
    history: History, claim: FrozenHypothesis, trials: list[Trial], earlier: EarlierResults
) -> bool:
    """Return whether all of these trials on shared items sent just what earlier ones had sent."""
    if not (claim.stage.calls.replies and earlier.stage.calls.replies):
        return False
    if not claim.frozen.design.protocol.REQUESTS_ARE_THE_TRIAL:
        return False

    def requests(stage: Stage, some: Iterable[Trial]) -> set[tuple[str | None, ...]]:
        replies = filter(None, (stage.calls.replies.get(trial.id) for trial in some))
        return {
            tuple(history.event(seq).blobs.get("request") for seq in seqs[:1]) for seqs in replies
        }

    mine = requests(claim.stage, (t for t in trials if t.item.id in earlier.first_seen))
    return bool(mine) and mine <= requests(earlier.stage, _earlier_trials(claim, earlier))


def _same_results(
    claim: FrozenHypothesis, trials: list[Trial], earlier: EarlierResults, distinct: int = 2
) -> bool:
    """Return whether, with no model, they give on shared items just what an earlier condition gave.

    Results that are all one value could agree by chance, so so many `distinct` ones are needed.
    """
    if claim.stage.calls.replies:
        return False
    metric = claim.frozen.design.inputs_of(claim.hypothesis.metric)[0]
    shared = (trial for trial in trials if trial.item.id in earlier.first_seen)
    theirs = [
        {earlier.names[item]: values for item, values in results.items()}
        for results in _results(earlier.stage, _earlier_trials(claim, earlier), metric)
    ]
    mine = _results(claim.stage, shared, metric)
    varied = len({value for results in mine for values in results.values() for value in values})
    return varied >= distinct and all(any(m.items() <= t.items() for t in theirs) for m in mine)


def _results(stage: Stage, trials: Iterable[Trial], metric: str) -> list[_Results]:
    """Return each condition's results."""
    found: defaultdict[str, _Results] = defaultdict(dict)
    for trial in trials:
        outcome = stage.outcomes.get(trial.id)
        if outcome and (value := outcome.record.metrics.get(metric)) is not None:
            values = found[describe(trial.condition)].setdefault(trial.item.id, [])
            values[:] = sorted({*values, float(value)})
    return list(found.values())
