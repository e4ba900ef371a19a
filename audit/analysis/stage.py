"""A stage's analysis: a pure function of the verified log."""

from itertools import product

from msgspec import Struct
from msgspec.structs import replace

from ledger.audit.analysis import accounting, provenance, timeline
from ledger.audit.analysis.accounting import ConditionAccount, ModelUse, StageAccount
from ledger.audit.analysis.decisions import HypothesisResult, decide
from ledger.audit.analysis.exploration import Contrast, ContrastQuery, explore
from ledger.audit.analysis.sample import ArmSample, cluster_means
from ledger.audit.analysis.timeline import Amendment, Departure
from ledger.audit.statistics.intervals import estimates
from ledger.audit.tables import Row, Table, TrialSelection, count, interval
from ledger.audit.verify.auditor import auditor_of
from ledger.audit.verify.study import VerifiedStudy
from ledger.events import Redacted, Restored
from ledger.stages.components import labels_of, require_available
from ledger.stages.design.schema import Condition, describe
from ledger.stages.events.environment import differences
from ledger.stages.events.history import History, Stage
from ledger.stages.result import Result

_MOST_METRICS_SHOWN = 12


class Mean(Struct, frozen=True):
    condition: Condition
    metric: str
    mean: float | None
    ci: tuple[float | None, float | None]
    clusters: int
    excluded: int  # trials, by the frozen rules


class Analysis(Result, frozen=True):
    stage: str
    title: str
    protocol: str
    trials: StageAccount
    conditions: list[ConditionAccount]
    means: list[Mean]
    tables: list[Table]
    hypotheses: list[HypothesisResult]
    models: list[ModelUse]
    amendments: list[Amendment]
    deviations: list[Departure]
    caveats: list[str]
    exploratory: list[Contrast]  # only what the reader asked for
    components: list[str]  # the versions that the stage is frozen with


def analyze(study: VerifiedStudy, name: str, question: ContrastQuery | None = None) -> Analysis:
    history, stage = study.history, study.history.stage(name)
    for frozen in (version.frozen for version in stage.versions):
        newest = frozen.design.newest_components()
        require_available({"statistics": frozen.versions["statistics"]}, newest)
    design, means = stage.frozen.design, _means(stage)
    own_tables = None if stage.unavailable else auditor_of(stage).tables(history, stage)
    contrasts = [explore(history, stage, question)] if question else []
    return Analysis(
        name,
        design.title,
        design.protocol.kind,
        accounting.account(stage),
        accounting.accounts_by_condition(stage),
        means,
        [means_table(means)] if own_tables is None else own_tables,
        [replace(r, provenance=_both_arms(stage, r)) for r in decide(history, stage)],
        _model_use(stage),
        timeline.amendments(stage),
        timeline.deviations(stage),
        [
            *design.protocol.caveats(),
            *auditor_of(stage).caveats(history, stage),
            *_caveats(history, stage),
        ],
        [replace(c, provenance=_both_arms(stage, c)) for c in contrasts],
        labels_of(stage.frozen.versions),
    )


def _both_arms(stage: Stage, result: HypothesisResult) -> list[TrialSelection]:
    return [one for arm in provenance.of_result(stage, result).values() for one in arm]


def _model_use(stage: Stage) -> list[ModelUse]:
    return [
        ModelUse(
            name,
            sorted(usage.answered_by),
            usage.requests,
            usage.retries,
            dict(sorted(usage.finishes.items())),
            dict(sorted(usage.errors.items())),
            usage.unanswered,
            None if usage.unmetered else usage.input_tokens,
            None if usage.unmetered else usage.output_tokens,
            provenance.of_trials(stage, usage.trials),
        )
        for name, usage in sorted(stage.calls.usage.items())
    ]


def _means(stage: Stage) -> list[Mean]:
    frozen, design = stage.frozen, stage.frozen.design
    tested = [metric for hypothesis in design.hypotheses for metric in hypothesis.metrics]
    others = sorted(stage.reported_metrics().difference(tested))[:_MOST_METRICS_SHOWN]
    samples = [
        (ts[0].condition, ArmSample.of(frozen, stage, ts)) for ts in accounting.by_condition(stage)
    ]
    cells = list(product(dict.fromkeys([*tested, *others]), samples))
    values = [cluster_means(frozen, sample.item_means(metric)) for metric, (_, sample) in cells]
    found = estimates(values, f"{design.seed} bootstrap", design.analysis.interval)
    return [
        Mean(condition, metric, one.value, (one.low, one.high), len(clusters), sample.excluded)
        for (metric, (condition, sample)), clusters, one in zip(cells, values, found, strict=True)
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


def _caveats(history: History, stage: Stage) -> list[str]:
    """Return what else happened that a reader of these numbers must know."""
    caveats = [
        f"{hypothesis.id} has a margin. With few clusters, or mostly tied ones, that test says "
        '"no worse" more often than alpha allows.'
        for hypothesis in stage.frozen.design.hypotheses
        if hypothesis.margin
    ]
    if history.unknown:
        caveats.append(
            f"The log has {count(len(history.unknown), 'event')} of a type that this release does "
            "not know, and cannot take into account."
        )
    for run in stage.runs:
        version = stage.version_at(run.seq)
        if changed := differences(version.event.record.environment, run.record.environment):
            more = f", and {len(changed) - 5} more" if len(changed) > 5 else ""
            caveats.append(f"Software changed after the freeze: {'; '.join(changed[:5])}{more}.")
    caveats += [
        f"The log was restored from an older copy at event {event.seq}: {event.record.reason}"
        for event in history.upkeep
        if isinstance(event.record, Restored)
    ]
    caveats += [
        f"Content was redacted at event {event.seq}, and cannot be checked: {event.record.reason}"
        for event in history.upkeep
        if isinstance(event.record, Redacted) and event.seq > stage.versions[0].seq
    ]
    caveats += [
        f"Open flag {flag.raised.seq}, by {flag.raised.record.author}: {flag.raised.record.reason}"
        for flag in history.flags_on(stage.name)
        if flag.resolved is None and not flag.raised.record.mode  # hits are the results
    ]
    return list(dict.fromkeys(caveats))
