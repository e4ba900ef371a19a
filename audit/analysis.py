"""A stage's analysis: a pure function of the verified log."""

from msgspec import Struct
from msgspec.structs import asdict

from audit import accounting, behind, timeline
from audit.accounting import ConditionAccount, ModelUse, StageAccount
from audit.decisions import Result, decide
from audit.exploration import Contrast, Question, explore
from audit.protocols import auditor_of
from audit.sample import Sample, cluster_means
from audit.statistics.intervals import estimate
from audit.study import VerifiedStudy
from audit.tables import Behind, Row, Table, count, interval
from audit.timeline import Amendment, Departure
from ledger.events import Redacted, Restored
from stages.design import Condition, describe
from stages.environment import differences
from stages.history import History, Stage

_MOST_METRICS_SHOWN = 12


class Mean(Struct, frozen=True):
    condition: Condition
    metric: str
    mean: float | None
    ci: tuple[float | None, float | None]
    clusters: int
    excluded: int  # trials, by the frozen rules


class Decided(Result, frozen=True, kw_only=True):
    behind: list[Behind]


class Explored(Contrast, frozen=True, kw_only=True):
    behind: list[Behind]


class Called(ModelUse, frozen=True):
    behind: list[Behind]


class Analysis(Struct, frozen=True):
    stage: str
    title: str
    protocol: str
    trials: StageAccount
    conditions: list[ConditionAccount]
    means: list[Mean]
    tables: list[Table]
    hypotheses: list[Decided]
    models: list[Called]
    amendments: list[Amendment]
    deviations: list[Departure]
    caveats: list[str]
    exploratory: list[Explored]  # only what the reader asked for


def analyze(study: VerifiedStudy, name: str, question: Question | None = None) -> Analysis:
    history, stage = study.history, study.history.stage(name)
    design, means, own_tables = stage.frozen.design, _means(stage), auditor_of(stage).tables
    contrasts = [explore(history, stage, question)] if question else []
    senders = behind.of_requests(history, stage)
    return Analysis(
        name,
        design.title,
        design.protocol.kind,
        accounting.account(stage),
        accounting.accounts_by_condition(stage),
        means,
        own_tables(history, stage) if own_tables else [means_table(means)],
        [Decided(**asdict(r), behind=_both_arms(stage, r)) for r in decide(history, stage)],
        [Called(**asdict(u), behind=senders.get(u.model, [])) for u in accounting.model_use(stage)],
        timeline.amendments(stage),
        timeline.deviations(stage),
        [
            *design.protocol.caveats(),
            *auditor_of(stage).caveats(history, stage),
            *_caveats(history, stage),
        ],
        [Explored(**asdict(c), behind=_both_arms(stage, c)) for c in contrasts],
    )


def _both_arms(stage: Stage, result: Result) -> list[Behind]:
    return [one for arm in behind.of_result(stage, result).values() for one in arm]


def _means(stage: Stage) -> list[Mean]:
    frozen, design = stage.frozen, stage.frozen.design
    tested = [metric for hypothesis in design.hypotheses for metric in hypothesis.metrics]
    reported = {name for outcome in stage.outcomes.values() for name in outcome.record.metrics}
    others = sorted(reported.difference(tested))[:_MOST_METRICS_SHOWN]
    samples = [
        (ts[0].condition, Sample.of(frozen, stage, ts)) for ts in accounting.by_condition(stage)
    ]
    means = []
    for metric in dict.fromkeys([*tested, *others]):
        for condition, sample in samples:
            values = cluster_means(frozen, sample.item_means(metric))
            found = estimate(values, f"{design.seed} bootstrap", design.analysis.interval)
            bounds = found.low, found.high
            means.append(Mean(condition, metric, found.value, bounds, len(values), sample.excluded))
    return means


def means_table(means: list[Mean]) -> Table:
    rows: list[Row] = [
        (
            [mean.metric, describe(mean.condition), mean.mean, interval(*mean.ci), mean.clusters],
            behind.of_condition(mean.condition),
        )
        for mean in means
    ]
    excluded = sum(mean.excluded for mean in means if mean.metric == means[0].metric)
    note = f"The frozen rules exclude {count(excluded, 'trial')}." if excluded else ""
    columns = ["Metric", "Condition", "Mean", "95% interval", "Clusters"]
    return Table.of("means", "Means over clusters", columns, rows, note)


def _caveats(history: History, stage: Stage) -> list[str]:
    """What else happened that a reader of these numbers must know."""
    caveats = [
        f"{hypothesis.id} has a margin. With few clusters, or mostly tied ones, that test says "
        '"no worse" more often than alpha allows.'
        for hypothesis in stage.frozen.design.hypotheses
        if hypothesis.margin
    ]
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
