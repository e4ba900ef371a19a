"""The axes of charts. The templates draw the marks as HTML, so that each can be a link."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ledger.audit.agent.summary import RunCounts
from ledger.audit.verdicts.results import HypothesisResult
from ledger.stages.agent.modes import MODES


@dataclass(frozen=True)
class Axis:
    ticks: list[float]  # the first and the last are its ends

    @classmethod
    def over(cls, values: Iterable[float | None]) -> "Axis":
        """Return an axis with round ends that covers the values and 0."""
        found = [0.0, *(value for value in values if value is not None)]
        low, high = min(found), max(found)
        if high - low < 1e-300:
            return cls([-1.0, 0.0, 1.0])
        unit = 10.0 ** math.floor(math.log10((high - low) / 4))
        step = next(unit * n for n in (1, 2, 2.5, 5, 10, 20) if unit * n * 4 >= high - low)
        return cls([n * step for n in range(math.floor(low / step), math.ceil(high / step) + 1)])

    def at(self, value: float) -> float:
        """Return the position of a value, in percent of the axis's length."""
        return round(100 * (value - self.ticks[0]) / (self.ticks[-1] - self.ticks[0]), 2)


def forests(results: Sequence[HypothesisResult]) -> list[tuple[str, Axis, list[HypothesisResult]]]:
    """Group results into a forest plot for each metric, since metrics share no scale."""
    by_metric: dict[str, list[HypothesisResult]] = {}
    for result in results:
        by_metric.setdefault(result.metric, []).append(result)
    return [
        (metric, Axis.over(v for r in some for v in (r.estimate, *r.ci, r.threshold)), some)
        for metric, some in by_metric.items()
    ]


def stacked(groups: Iterable[RunCounts]) -> Axis:
    """Return the axis for stacked bars of each mode's share of a group's runs."""
    lengths = (sum(group.hits(mode) or 0 for mode in MODES) / group.runs for group in groups)
    return Axis.over([1.0, *lengths])
