"""Figures as values, and their rendering as text. `audit.report.drawing` draws them."""

import re
import sys
from collections.abc import Iterable

from msgspec import Struct

from ledger.audit.axes import Axis
from ledger.audit.tables import estimate, number, one_line

_TEXT_WIDTH = 41


class ForestRow(Struct, frozen=True):
    label: str
    value: float
    low: float | None
    high: float | None
    solid: bool = True
    thresholds: tuple[float, ...] = ()  # what it is tested against, other than the origin


class Forest(Struct, frozen=True):
    name: str
    title: str
    axis: str
    effects: tuple[ForestRow, ...]
    note: str = ""
    origin: float | None = 0.0  # where a line marks "no effect"
    log: bool = False

    def values(self) -> list[float]:
        """Return every value that has a mark."""
        marks = ((e.value, e.low, e.high, *e.thresholds, self.origin) for e in self.effects)
        return [value for mark in marks for value in mark if value is not None]

    def scale(self) -> Axis:
        return Axis.over(self.values(), self.origin, log=self.log)


class Point(Struct, frozen=True):
    label: str
    x: float
    y: float


class Series(Struct, frozen=True):
    name: str
    points: tuple[Point, ...]

    @classmethod
    def of(cls, name: str, points: Iterable[tuple[str, float | None, float | None]]) -> "Series":
        """Build a series from the points that have both coordinates."""
        known = (Point(label, x, y) for label, x, y in points if x is not None and y is not None)
        return cls(name, tuple(known))


class Scatter(Struct, frozen=True):
    name: str
    title: str
    x_axis: str
    y_axis: str
    series: tuple[Series, ...]
    note: str = ""


class Bars(Struct, frozen=True):
    """A stacked bar for each label. None is a part that could not be measured."""

    name: str
    title: str
    axis: str
    labels: tuple[str, ...]
    parts: tuple[tuple[str, tuple[float | None, ...]], ...]  # each name, with a length for each bar
    note: str = ""


Figure = Forest | Scatter | Bars


def scatter_if_any(name: str, title: str, x: str, y: str, series: list[Series]) -> list[Figure]:
    """Return a plot of the series that have points, or no plot if none has."""
    shown = tuple(one for one in series if one.points)
    return [Scatter(name, title, x, y, shown)] if shown else []


def in_words(figure: Figure) -> str:
    """Describe the figure for a reader who cannot see it."""
    if isinstance(figure, Forest):
        parts = [f"{e.label}: {_estimate(e)}{_against(e)}" for e in figure.effects]
        return f"Forest plot of {figure.axis}. {'; '.join(parts)}."
    if isinstance(figure, Bars):
        return f"Stacked bars of {figure.axis}. {'. '.join(_bars(figure))}."
    return f"Scatter plot of {figure.y_axis} against {figure.x_axis}. {'; '.join(_points(figure))}."


def as_text(figure: Figure) -> str:
    """Draw the figure for a terminal. A scatter plot is listed, as its points would overlap."""
    if isinstance(figure, Scatter):
        return "\n".join(map(one_line, [f"({figure.x_axis}, {figure.y_axis})", *_points(figure)]))
    if isinstance(figure, Bars):
        return "\n".join(map(one_line, [f"({figure.axis})", *_bars(figure)]))
    return _forest_text(figure)


def _forest_text(forest: Forest) -> str:
    values = forest.values() or [0.0]
    axis = Axis([min(values), max(values)], forest.log and min(values) > 0)

    def column(percent: float) -> int:
        return round(percent / 100 * (_TEXT_WIDTH - 1))

    labels = [abridged(effect.label) for effect in forest.effects]
    width, lines = max(map(len, labels), default=0), []
    for label, effect in zip(labels, forest.effects, strict=True):
        cells = [" "] * _TEXT_WIDTH
        if span := axis.span(effect.low, effect.high):
            start, end = map(column, span)
            cells[start : end + 1] = "-" * (end + 1 - start)
        marks = [*((end, ":") for end in effect.thresholds), (forest.origin, "|")]
        for value, mark in [*marks, (effect.value, "*" if effect.solid else "o")]:
            if value is not None:
                cells[column(axis.at(value))] = mark
        left = "<" if span and effect.low is None else " "
        right = ">" if span and effect.high is None else " "
        figures = _estimate(effect) + _against(effect)
        lines.append(f"{label:<{width}} {left}{''.join(cells)}{right} {figures}")
    if forest.origin is not None:
        lines.append(" " * (width + 2 + column(axis.at(forest.origin))) + f"{forest.origin:g}")
    return "\n".join(lines)


def why_no_bar(bars: Bars, row: int) -> str:
    return "n/a" if all(values[row] is None for _, values in bars.parts) else "none"


def _bars(bars: Bars) -> list[str]:
    lines = []
    for row, label in enumerate(bars.labels):
        parts = [f"{name} {number(values[row])}" for name, values in bars.parts if values[row]]
        lines.append(f"{label}: {', '.join(parts) or why_no_bar(bars, row)}")
    return lines


def _estimate(effect: ForestRow) -> str:
    return estimate(effect.value, effect.low, effect.high)


def _against(effect: ForestRow) -> str:
    ends = " and ".join(f"{end:g}" for end in effect.thresholds)
    return ends and f", against {ends}"


def _points(scatter: Scatter) -> list[str]:
    return [
        f"{', '.join(filter(None, [series.name, p.label]))}: ({number(p.x)}, {number(p.y)})"
        for series in scatter.series
        for p in series.points
    ]


def shortened(text: str, most: int = 24) -> str:
    text = re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))  # XML has no such characters
    return text if len(text) <= most else text[: most - 1] + "…"


def abridged(text: str, most: int = 36) -> str:
    """Shorten a label in its middle, since the ids of related hypotheses differ at their ends."""
    text = shortened(text, sys.maxsize)
    head = (most - 1) // 2
    return text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}"
