"""Forest plots of hypotheses and of arms. Estimates share a plot only if they share a scale."""

from collections import defaultdict
from collections.abc import Sequence

from msgspec import Struct

from ledger.audit.analysis.means import Mean
from ledger.audit.analysis.stage import Analysis
from ledger.audit.figures import Forest, ForestRow
from ledger.audit.verdicts.results import HypothesisResult
from ledger.stages.design.schema import describe
from ledger.stages.inputs.toml import text_of

_MOST_METRICS = 4
MOST_ARMS = 60  # in one plot


class Estimand(Struct, frozen=True):
    """What an estimate is an estimate of."""

    title: str
    axis: str
    origin: float | None  # the value that means "no effect", which one arm's mean lacks
    log: bool

    @classmethod
    def of(cls, result: HypothesisResult) -> "Estimand":
        metric, log = result.metric, result.scale == "log"
        if result.against is not None:
            title = f"{'Geometric mean' if log else 'Mean'} of {metric}"
            return cls(title, f"{metric}, one arm against a constant", None, log)
        if result.interaction:
            title = f"Interaction in {metric}"
            how = "a ratio of ratios" if log else "a difference of differences"
        else:
            title = f"Ratio of {metric}" if log else f"Difference in {metric}"
            how = "treatment over control" if log else "treatment minus control"
        return cls(title, f"{metric}, {how}", float(log), log)


def by_estimand(results: Sequence[HypothesisResult]) -> dict[Estimand, list[HypothesisResult]]:
    groups = defaultdict(list)
    for result in results:
        groups[Estimand.of(result)].append(result)
    return groups


def of_results(results: Sequence[HypothesisResult], name: str, key: str = "") -> list[Forest]:
    """Return a plot for each estimand that has an estimate. `key` says what a solid point means."""
    plots = []
    for about, some in by_estimand(results).items():
        rows = tuple(
            ForestRow(
                r.id + " (incomplete)" * (r.decision == "incomplete"),
                r.estimate,
                *r.ci,
                solid=r.decision == "supported" and r.confirmatory,
                thresholds=tuple(end for end in r.thresholds if end != about.origin),
            )
            for r in some
            if r.estimate is not None
        )
        if rows:
            note = " ".join(filter(None, [key, *legend(some)]))
            plots.append(Forest(name, about.title, about.axis, rows, note, about.origin, about.log))
    return plots


def legend(results: Sequence[HypothesisResult]) -> list[str]:
    """Return a sentence for each kind of mark that a plot of these results has."""
    ends = {sum(end is not None for end in r.ci) for r in results if r.estimate is not None}
    marks = {
        "Lines are 95% intervals, not adjusted for multiplicity.": ends - {0},
        "An arrow is an open end.": 1 in ends,
        "A point with no line has too few units, or too little spread, for one.": 0 in ends,
        "Dotted: the margin or the constant of the claim.": any(
            r.margin is not None or r.against is not None for r in results
        ),
        "Ratios and geometric means are on a log scale.": any(r.scale == "log" for r in results),
    }
    return [sentence for sentence, shown in marks.items() if shown]


def of_arms(analysis: Analysis) -> list[Forest]:
    """Return a plot of the arms for each of the first metrics, or for those that are tested."""
    tested = {result.metric for result in analysis.hypotheses}
    by_metric: defaultdict[str, list[Mean]] = defaultdict(list)
    for mean in analysis.means_by or analysis.means:
        if mean.metric in tested or not tested:
            by_metric[mean.metric].append(mean)
    plots = (_of_means(metric, means) for metric, means in by_metric.items())
    return [plot for plot in plots if plot.effects][:_MOST_METRICS]


def _of_means(metric: str, means: list[Mean]) -> Forest:
    rows = [ForestRow(_label(m), m.mean, *m.ci) for m in means if m.mean is not None]
    log, names = means[0].kind == "geometric", " and ".join(means[0].condition)
    note = "Lines are 95% intervals of single arms. Their overlap is no test of a difference."
    if len(rows) > MOST_ARMS:
        note += f" These are the first {MOST_ARMS} of {len(rows):,}."
    title = f"Plot of {metric}" + f" by {names}" * bool(names)
    axis = metric + ", geometric mean on a log scale" * log
    return Forest("arms", title, axis, tuple(rows[:MOST_ARMS]), note, None, log)


def _label(mean: Mean) -> str:
    return ", ".join(map(text_of, mean.condition.values())) or describe({})
