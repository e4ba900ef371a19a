"""The axes of charts. The templates draw the marks as HTML, so that each can be a link."""

from collections.abc import Iterable, Iterator, Sequence

from ledger.audit.agent.summary import RunCounts
from ledger.audit.analysis.forests import Estimand, by_estimand
from ledger.audit.axes import Axis
from ledger.audit.verdicts.results import HypothesisResult
from ledger.stages.agent.modes import MODES


def forests(
    results: Sequence[HypothesisResult],
) -> Iterator[tuple[Estimand, Axis, list[HypothesisResult]]]:
    """Yield a forest plot for each estimand, since they share no scale."""
    for about, some in by_estimand(results).items():
        values = (value for r in some for value in (r.estimate, *r.ci, *r.thresholds))
        yield about, Axis.over(values, about.origin, log=about.log), some


def stacked(groups: Iterable[RunCounts]) -> Axis:
    """Return the axis for stacked bars of each mode's share of a group's runs."""
    lengths = (sum(group.hits(mode) or 0 for mode in MODES) / group.runs for group in groups)
    return Axis.over([1.0, *lengths])
