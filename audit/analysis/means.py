"""Each arm's mean and interval, which need no hypothesis."""

from collections.abc import Sequence
from itertools import product

from msgspec import Struct

from ledger.audit.analysis import accounting, provenance
from ledger.audit.statistics import inference
from ledger.audit.statistics.intervals import Estimate, estimates
from ledger.audit.tables import Row, Table, count, interval
from ledger.audit.verdicts.arms import ArmSample
from ledger.audit.verdicts.sample import ContrastSample, lone_arm
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.schema import Condition, describe
from ledger.stages.events.history import Stage

_MOST_METRICS_SHOWN = 12


class Mean(Struct, frozen=True):
    condition: Condition
    metric: str
    mean: float | None
    ci: tuple[float | None, float | None]
    clusters: int
    excluded: int  # trials, by the frozen rules


def arm_means(stage: Stage) -> list[Mean]:
    """Return each metric's mean in each condition. A factor that is the unit is averaged over."""
    frozen, design = stage.frozen, stage.frozen.design
    tested = [*(metric for h in design.hypotheses for metric in h.metrics), *design.metrics]
    others = sorted(stage.reported_metrics().difference(tested))[:_MOST_METRICS_SHOWN]
    factors = [factor for factor in design.factors if factor != design.analysis.unit]
    arms = [
        (condition, ArmSample.of(frozen, stage, trials))
        for condition, trials in accounting.grouped(stage, factors)
    ]
    cells = list(product(dict.fromkeys([*tested, *others]), arms))
    samples = [lone_arm(arm, metric) for metric, (_, arm) in cells]
    means = []
    for (name, (condition, arm)), sample, found in zip(
        cells, samples, intervals(frozen, samples), strict=True
    ):
        value, low, high = map(sample.reported, (found.value, found.low, found.high))
        means.append(Mean(condition, name, value, (low, high), sample.units, arm.excluded))
    return means


def intervals(frozen: FrozenDesign, arms: Sequence[ContrastSample]) -> list[Estimate]:
    """Return each arm's estimate, on the scale of the analysis."""
    seed, method = f"{frozen.design.seed} bootstrap", frozen.design.analysis.interval
    if frozen.method == 1:
        return estimates([arm.groups[0].values for arm in arms], seed, method)
    return [
        inference.interval("t", arm.sample(threshold=True), seed)
        if arm.metric.jackknifed
        else inference.interval("sign-flip", arm.sample(threshold=False), seed, method)
        for arm in arms
    ]


def means_table(means: list[Mean]) -> Table:
    rows: list[Row] = []
    for mean in means:
        cells = mean.metric, describe(mean.condition), mean.mean, interval(*mean.ci), mean.clusters
        rows.append(([*cells], provenance.of_condition(mean.condition)))
    excluded = sum(mean.excluded for mean in means if mean.metric == means[0].metric)
    note = f"The frozen rules exclude {count(excluded, 'trial')}." if excluded else ""
    columns = ["Metric", "Condition", "Mean", "95% interval", "Clusters"]
    return Table.of("means", "Means over clusters", columns, rows, note)
