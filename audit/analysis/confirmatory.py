"""Which hypotheses a stage must report, and which of them are confirmatory.

The log decides, not the author. Going through the versions of a design in order:

- A hypothesis that is added or changed once any of its trials has started is late.
- One that is changed or dropped by then is still reported, in its family as first frozen.
- Late hypotheses never join that family: they are corrected among themselves.
- A hypothesis whose trials repeat another stage's is not confirmatory either.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from ledger.stages.design.frozen import Trial
from ledger.stages.design.hypotheses import STAGE, Arm, Hypothesis
from ledger.stages.design.items import matches
from ledger.stages.design.schema import in_arm
from ledger.stages.events.history import History, Stage, Version
from ledger.strictjson import Json


@dataclass(frozen=True)
class ArmTrials:
    """The trials of one arm, and the stage that has their outcomes."""

    stage: Stage
    version: Version
    trials: list[Trial]

    def on(self, items: set[str]) -> "ArmTrials":
        return replace(self, trials=[trial for trial in self.trials if trial.item.id in items])


@dataclass(frozen=True)
class FrozenHypothesis:
    """A hypothesis as one version of the design has it."""

    stage: Stage
    version: Version
    hypothesis: Hypothesis
    treatment: ArmTrials
    control: ArmTrials
    since: Version  # the first that had these terms
    late: str | None = None  # why
    superseded: bool = False

    @classmethod
    def of(
        cls, history: History, stage: Stage, version: Version, h: Hypothesis
    ) -> "FrozenHypothesis":
        items = {item.id for item in version.frozen.roster if matches(item.labels, h.where)}

        def side(arm: Arm) -> ArmTrials:
            source, plan = stage, version
            if STAGE in arm:
                source = history.stages[str(arm[STAGE])]
                plan = history.baseline(version.frozen, source.name)
            trials = plan.frozen.trials_in(lambda condition: in_arm(condition, arm))
            return ArmTrials(source, plan, trials).on(items)

        return cls(stage, version, h, side(h.treatment), side(h.control), version)

    @cached_property
    def trials(self) -> list[Trial]:
        """Its trials in its own stage, without those of a baseline stage."""
        sides = (side for side in (self.treatment, self.control) if side.stage is self.stage)
        return [trial for side in sides for trial in side.trials]

    @cached_property
    def terms(self) -> dict[str, Json]:
        """All that its result depends on, under the names by which a change is reported."""
        design = self.version.frozen.design
        return {
            "test": self.hypothesis.settings(without={"statement"}),
            "family": design.family(self.hypothesis.family).settings(),
            "failure rule": self._failure_rule(),
            "exclusions": self._exclusions(),
            "statistics": self.version.frozen.versions["statistics"],
            "interval": design.analysis.interval,
            "items": {trial.item.id for trial in self.trials},
            "clusters": {trial.item.id: trial.item.cluster for trial in self.trials},
            "repeats": design.repeats,
            "seed": design.seed,
            "trial inputs": [
                {t.id for t in side.trials} for side in (self.treatment, self.control)
            ],
        }

    def started_before(self, seq: int) -> bool:
        starts = self.stage.starts
        return any(starts[trial.id][0] < seq for trial in self.trials if trial.id in starts)

    def _failure_rule(self) -> Json:
        """Return the rule for failed trials, as far as it concerns this hypothesis's metrics."""
        rule = self.version.frozen.design.analysis.failed
        return rule if isinstance(rule, str) else {m: rule[m] for m in self.hypothesis.metrics}

    def _exclusions(self) -> Json:
        """Return what the exclusions do to its items, however they are worded and ordered."""
        items = {trial.item.id: trial.item for trial in self.trials}.values()
        return {
            (item.id, bounds and (bounds.metric, bounds.at_least, bounds.at_most))
            for rule in self.version.frozen.design.analysis.exclude
            for bounds in [rule.unless]
            for item in items
            if matches(item.labels, rule.where)
        }


def reported_hypotheses(history: History, stage: Stage) -> list[FrozenHypothesis]:
    """Return the current hypotheses in order, and then those that were replaced too late."""
    current: dict[str, FrozenHypothesis] = {}
    replaced: list[FrozenHypothesis] = []
    for version in stage.versions:
        previous, current = current, {}
        for hypothesis in version.frozen.design.hypotheses:
            new = FrozenHypothesis.of(history, stage, version, hypothesis)
            old = previous.get(hypothesis.id)
            if old and old.terms == new.terms:
                current[hypothesis.id] = replace(new, late=old.late, since=old.since)
                del previous[hypothesis.id]
            else:
                current[hypothesis.id] = replace(new, late=_why_late(new, old, replaced))
        replaced += _kept(list(previous.values()), current, replaced, version)
    return [*current.values(), *replaced]


def _why_late(
    new: FrozenHypothesis, old: FrozenHypothesis | None, replaced: list[FrozenHypothesis]
) -> str | None:
    seq, amendment = new.version.seq, f"amendment {new.version.number - 1}"
    # Dropping a hypothesis and bringing it back changed is a change, made in two steps.
    namesakes = [claim for claim in replaced if claim.hypothesis.id == new.hypothesis.id]
    lineage = [new, *([old] if old else []), *namesakes]
    if not (any(claim.started_before(seq) for claim in lineage) or _items_seen(new)):
        return old.late if old else None
    if old is None:
        return f"{amendment} added it after its trials had started"
    changed = [name for name in new.terms if new.terms[name] != old.terms[name]]
    if "items" in changed:
        changed = [name for name in changed if name not in ("clusters", "trial inputs")]
    return f"{amendment} changed its {' and '.join(changed)} after its trials had started"


def _items_seen(claim: FrozenHypothesis) -> bool:
    """Whether trials on its items were run and then superseded: the same look under new names."""
    stage, version, items = claim.stage, claim.version, claim.terms["items"]
    return any(
        trial.item.id in items and name not in version.frozen.trials
        for earlier in stage.versions[: version.number - 1]
        for name, trial in earlier.frozen.trials.items()
        if name in stage.starts and stage.starts[name][0] < version.seq
    )


def _kept(
    gone: list[FrozenHypothesis],
    current: dict[str, FrozenHypothesis],
    replaced: list[FrozenHypothesis],
    version: Version,
) -> Iterator[FrozenHypothesis]:
    """Yield the dropped hypotheses that stay in their family, since its trials had started."""
    everyone = [*gone, *current.values(), *replaced]
    begun = {claim.hypothesis.family for claim in everyone if claim.started_before(version.seq)}
    for claim in gone:
        family, heir = claim.hypothesis.family, current.get(claim.hypothesis.id)
        if family in begun and not (heir and not heir.late and heir.hypothesis.family == family):
            yield replace(claim, superseded=True)


def repeated_stage(history: History, claim: FrozenHypothesis) -> str | None:
    """Return another stage that ran some of the same trials, and planned or ran them first."""
    stage, frozen = claim.stage, claim.version.frozen
    exempt = {stage.name, *claim.hypothesis.baselines}
    others = [
        other
        for other in history.stages.values()
        if other.name not in exempt and other.starts
        if any(frozen.resembles(version.frozen) for version in other.versions)
    ]
    if not others:
        return None
    wanted = {frozen.fingerprint(trial) for trial in claim.trials}
    planned, started = _firsts(stage)
    for other in others:
        they_planned, they_started = _firsts(other)
        if any(
            they_planned[same] < planned[same]
            or they_started[same] < started.get(same, history.log.size)
            for same in wanted & they_started.keys()
        ):
            return other.name
    return None


def _firsts(stage: Stage) -> tuple[dict[str, int], dict[str, int]]:
    """Return the events that first planned, and first started, each trial's fingerprint."""
    planned: dict[str, int] = {}
    started: dict[str, int] = {}
    seen: set[str] = set()
    for version in stage.versions:
        for name, trial in version.frozen.trials.items():
            if name in seen:
                continue
            seen.add(name)
            fingerprint = version.frozen.fingerprint(trial)
            planned.setdefault(fingerprint, version.seq)
            if starts := stage.starts.get(name):
                started[fingerprint] = min(starts[0], started.get(fingerprint, starts[0]))
    return planned, started


def predates_its_plan(claim: FrozenHypothesis) -> str | None:
    """Return the earliest date of an imported result, if that is before the freeze."""
    outcomes = (claim.stage.outcomes.get(trial.id) for trial in claim.trials)
    times = [outcome.record.source_time for outcome in outcomes if outcome]
    earliest = min(filter(None, times), key=datetime.fromisoformat, default=None)
    # Sources often keep whole seconds only.
    frozen_at = datetime.fromisoformat(claim.since.event.time).replace(microsecond=0)
    return earliest if earliest and datetime.fromisoformat(earliest) < frozen_at else None
