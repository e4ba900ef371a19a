"""From trials to one value for each cluster, under a design's frozen rules."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import chain

from ledger.audit.statistics.exact import INPUT_BITS, denoise, finite
from ledger.audit.statistics.intervals import mean
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.design.hypotheses import AnalysisRules, Exclusion
from ledger.stages.design.items import matches
from ledger.stages.events.history import Stage
from ledger.stages.events.records import Metrics, TrialFinished


@dataclass(frozen=True)
class ArmSample:
    """The trials of one arm that count."""

    by_item: dict[str, list[Metrics]]
    missing: int
    failed: int
    excluded: int
    complete: bool

    @classmethod
    def of(cls, frozen: FrozenDesign, stage: Stage, trials: Iterable[Trial]) -> "ArmSample":
        """Apply the rules of `frozen` to the outcomes of `stage`, which may be a baseline."""
        rules, labels = frozen.design.analysis, {item.id: item.labels for item in frozen.roster}
        by_item: dict[str, list[Metrics]] = {}
        missing = failed = excluded = 0
        for trial in trials:
            outcome = stage.outcomes.get(trial.id)
            exclusion = exclusion_of(
                rules, labels[trial.item.id], outcome.record if outcome else None
            )
            if exclusion is None or exclusion.unless:  # else the whole item is left out
                counted = by_item.setdefault(trial.item.id, [])
            if exclusion:
                excluded += 1
            elif outcome is None:
                missing += 1
            elif outcome.record.status == "failed":
                failed += 1
                counted += [dict(rules.failed)] if isinstance(rules.failed, dict) else []
            else:
                counted.append(outcome.record.metrics)
        complete = not missing and not (failed and rules.failed == "incomplete")
        return cls(by_item, missing, failed, excluded, complete)

    def values(self, item: str, metric: str) -> list[float]:
        return [
            float(v) for metrics in self.by_item[item] if (v := metrics.get(metric)) is not None
        ]

    def item_means(self, metric: str) -> dict[str, float]:
        """Return the mean of each item that has a defined value."""
        return {item: mean(found) for item in self.by_item if (found := self.values(item, metric))}


@dataclass(frozen=True)
class PairedSample:
    """Cluster means of two arms, over the items that have a value in both."""

    treatment: list[float]
    control: list[float]
    scales: list[float]  # each cluster's largest trial value: means can cancel, their noise cannot
    items: int
    dropped: int

    @classmethod
    def of(
        cls, frozen: FrozenDesign, treatment: ArmSample, control: ArmSample, metric: str
    ) -> "PairedSample":
        left, right = treatment.item_means(metric), control.item_means(metric)
        both = left.keys() & right.keys()
        largest = {
            item: max(map(abs, treatment.values(item, metric) + control.values(item, metric)))
            for item in both
        }
        return cls(
            cluster_means(frozen, {item: left[item] for item in both}),
            cluster_means(frozen, {item: right[item] for item in both}),
            [max(values) for values in _by_cluster(frozen, largest)],
            len(both),
            len(treatment.by_item.keys() | control.by_item.keys()) - len(both),
        )

    @cached_property
    def difference(self) -> list[float]:
        clusters = zip(self.treatment, self.control, self.scales, strict=True)
        return [denoise(finite(left - right), scale, INPUT_BITS) for left, right, scale in clusters]

    @property
    def scale(self) -> float:
        """The largest value in a discordant cluster. A huge tied one would drown the rest."""
        clusters = zip(self.scales, self.difference, strict=True)
        return max((scale for scale, difference in clusters if difference), default=0.0)


def exclusion_of(
    rules: AnalysisRules, labels: Mapping[str, str], outcome: TrialFinished | None
) -> Exclusion | None:
    """Return the frozen rule that leaves a trial out, if any. Rules on items come first."""
    if not rules.exclude:
        return None
    applying = [rule for rule in rules.exclude if matches(labels, rule.where)]
    on_items = (rule for rule in applying if rule.unless is None)
    on_results = (rule for rule in applying if outcome and rule.drops(outcome.metrics))
    return next(chain(on_items, on_results), None)


def cluster_means(frozen: FrozenDesign, item_means: dict[str, float]) -> list[float]:
    return [mean(values) for values in _by_cluster(frozen, item_means)]


def _by_cluster(frozen: FrozenDesign, by_item: dict[str, float]) -> list[list[float]]:
    """Group values by cluster, in the order of names, so that the order of rows is irrelevant."""
    clusters = defaultdict(list)
    for item in frozen.roster:
        if item.id in by_item:
            clusters[item.cluster].append(by_item[item.id])
    return [clusters[name] for name in sorted(clusters)]
