"""Figures as values, and their drawing. The same value gives the same SVG under one matplotlib."""

import io
import re
import sys
import warnings
from dataclasses import dataclass
from itertools import cycle
from typing import TYPE_CHECKING

from audit.tables import interval, number, one_line

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Okabe and Ito's colours, each with a shape of its own for print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
STACKED = (*_COLOURS[:6], "#882255", "#332288", "#999933", "#59636e")
_MARKERS = "osD^vPX"
_STYLE = {
    "svg.hashsalt": "ledger",
    "svg.fonttype": "none",  # the reader's fonts cover more scripts than matplotlib's
    "text.parse_math": False,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "font.size": 11,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#8a929b",
}
_TEXT_WIDTH = 41


@dataclass(frozen=True)
class Effect:
    label: str
    value: float
    low: float | None
    high: float | None
    solid: bool = True
    threshold: float = 0.0  # what it is tested against


@dataclass(frozen=True)
class Forest:
    name: str
    title: str
    axis: str
    effects: tuple[Effect, ...]
    note: str = ""


@dataclass(frozen=True)
class Point:
    label: str
    x: float
    y: float


@dataclass(frozen=True)
class Series:
    name: str
    points: tuple[Point, ...]


@dataclass(frozen=True)
class Scatter:
    name: str
    title: str
    x_axis: str
    y_axis: str
    series: tuple[Series, ...]
    note: str = ""


@dataclass(frozen=True)
class Bars:
    """A stacked bar for each label. None is a part that could not be measured."""

    name: str
    title: str
    axis: str
    labels: tuple[str, ...]
    parts: tuple[tuple[str, tuple[float | None, ...]], ...]  # each name, with a length for each bar
    note: str = ""


Figure = Forest | Scatter | Bars


def in_words(figure: Figure) -> str:
    """For a reader who cannot see it."""
    if isinstance(figure, Forest):
        parts = [f"{e.label}: {_estimate(e)}" for e in figure.effects]
        return f"Forest plot of {figure.axis}. {'; '.join(parts)}."
    if isinstance(figure, Bars):
        return f"Stacked bars of {figure.axis}. {'. '.join(_bars(figure))}."
    return f"Scatter plot of {figure.y_axis} against {figure.x_axis}. {'; '.join(_points(figure))}."


def as_text(figure: Figure) -> str:
    """For a terminal. Points would hide one another on its grid, so a scatter plot is listed."""
    if isinstance(figure, Scatter):
        return "\n".join(map(one_line, [f"({figure.x_axis}, {figure.y_axis})", *_points(figure)]))
    if isinstance(figure, Bars):
        return "\n".join(map(one_line, [f"({figure.axis})", *_bars(figure)]))
    marks = [(e.value, e.low, e.high, e.threshold, 0.0) for e in figure.effects]
    values = [value for mark in marks for value in mark if value is not None]
    low, high = min(values, default=0.0), max(values, default=0.0)

    def column(value: float) -> int:
        return round(((value - low) / (high - low) if high > low else 0.5) * (_TEXT_WIDTH - 1))

    labels = [_short(effect.label) for effect in figure.effects]
    width, lines = max(map(len, labels), default=0), []
    for label, effect in zip(labels, figure.effects, strict=True):
        cells = [" "] * _TEXT_WIDTH
        if effect.low is not None and effect.high is not None:
            start, end = column(effect.low), column(effect.high)
            cells[start : end + 1] = "-" * (end + 1 - start)
        cells[column(effect.threshold)] = ":"
        cells[column(0.0)] = "|"
        cells[column(effect.value)] = "*" if effect.solid else "o"
        lines.append(f"{label:<{width}}  {''.join(cells)}  {_estimate(effect)}")
    return "\n".join([*lines, " " * (width + 2 + column(0.0)) + "0"])


def as_svg(figure: Figure) -> bytes:
    import matplotlib.figure
    import matplotlib.style

    output = io.BytesIO()
    # "default" shuts out the user's matplotlibrc.
    with matplotlib.style.context(["default", _STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        canvas = matplotlib.figure.Figure((5.8, 4.4), layout="constrained")
        match figure:
            case Forest():
                canvas.set_figheight(0.9 + 0.4 * len(figure.effects))
                _draw_forest(canvas.add_subplot(), figure)
            case Scatter():
                _draw_scatter(canvas.add_subplot(), figure)
            case Bars():
                canvas.set_figheight(1.9 + 0.4 * len(figure.labels))
                _draw_bars(canvas.add_subplot(), figure)
        metadata = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        canvas.savefig(output, format="svg", metadata=metadata)
    return output.getvalue()


def _draw_forest(axes: "Axes", forest: Forest) -> None:
    axes.axvline(0, color="#59636e", linewidth=1)
    for row, effect in enumerate(forest.effects):
        colour = _COLOURS[0] if effect.solid else "#59636e"
        if effect.low is not None and effect.high is not None:
            axes.plot([effect.low, effect.high], [row, row], color=colour, linewidth=2)
        if effect.threshold:
            axes.plot([effect.threshold] * 2, [row - 0.4, row + 0.4], ":", color=_COLOURS[1])
        face = colour if effect.solid else "white"
        axes.plot(effect.value, row, "o", color=colour, markerfacecolor=face, markersize=8)
    axes.set_yticks(range(len(forest.effects)), [_short(e.label) for e in forest.effects])
    axes.set_ylim(len(forest.effects) - 0.4, -0.6)
    axes.set_xlabel(_short(forest.axis, 56))
    axes.locator_params(axis="x", nbins=6)
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    axes.grid(axis="x", color="#e8ebee")


def _draw_scatter(axes: "Axes", scatter: Scatter) -> None:
    handles, labels = [], dict[tuple[float, float], list[str]]()
    for series, colour, marker in zip(scatter.series, cycle(_COLOURS), cycle(_MARKERS)):
        xs, ys = [p.x for p in series.points], [p.y for p in series.points]
        handles += axes.plot(xs, ys, marker, color=colour, alpha=0.85, markersize=7)
        for point in (point for point in series.points if point.label):
            labels.setdefault((point.x, point.y), []).append(point.label)
    for place, names in labels.items():  # points that coincide share one label
        text = _short(", ".join(dict.fromkeys(names)))
        axes.annotate(text, place, (5, 5), textcoords="offset points", fontsize=9)
    axes.set_xlabel(_short(scatter.x_axis, 56))
    axes.set_ylabel(_short(scatter.y_axis, 40))
    axes.margins(0.12)
    axes.grid(color="#e8ebee")
    titles = (_short(series.name, 20) for series in scatter.series)
    _legend(axes, list(zip(handles, titles, strict=True)), columns=3)


def _draw_bars(axes: "Axes", bars: Bars) -> None:
    rows, ends = range(len(bars.labels)), [0.0] * len(bars.labels)
    drawn: list[tuple[Artist, str]] = []
    for (name, values), colour in zip(bars.parts, cycle(STACKED)):
        if any(lengths := [value or 0.0 for value in values]):
            part = axes.barh(rows, lengths, 0.6, ends, color=colour, edgecolor="white")
            drawn.append((part[0], _short(name, 36)))
            ends = [end + length for end, length in zip(ends, lengths, strict=True)]
    for row in (row for row in rows if not ends[row]):
        text = _no_bar(bars, row)
        axes.annotate(text, (0, row), (6, -3), textcoords="offset points", color="#59636e", size=9)
    axes.set_xlim(0, max(ends, default=0) * 1.03 or 1)
    axes.set_yticks(rows, [_folded(label) for label in bars.labels])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel(_short(bars.axis, 56), fontsize=9)
    axes.tick_params(labelsize=9)
    axes.tick_params(axis="y", length=0)
    axes.set_axisbelow(True)
    axes.grid(axis="x", color="#e8ebee")
    _legend(axes, drawn, columns=2)


def _legend(axes: "Axes", entries: "list[tuple[Artist, str]]", columns: int) -> None:
    if not entries:
        return
    # Named afterwards, since matplotlib drops a name that starts with an underscore.
    handles, blanks = [handle for handle, _ in entries], [" "] * len(entries)
    legend = axes.figure.legend(
        handles, blanks, loc="outside upper center", ncols=columns, frameon=False, fontsize=9
    )
    for text, (_, name) in zip(legend.get_texts(), entries, strict=True):
        text.set_text(name)


def _no_bar(bars: Bars, row: int) -> str:
    return "n/a" if all(values[row] is None for _, values in bars.parts) else "none"


def _bars(bars: Bars) -> list[str]:
    return [
        f"{label}: "
        + (
            ", ".join(f"{name} {number(v[row])}" for name, v in bars.parts if v[row])
            or _no_bar(bars, row)
        )
        for row, label in enumerate(bars.labels)
    ]


def _estimate(effect: Effect) -> str:
    bounds = "" if effect.low is None else f" {interval(effect.low, effect.high)}"
    return number(effect.value) + bounds


def _points(scatter: Scatter) -> list[str]:
    return [
        f"{', '.join(filter(None, [series.name, p.label]))}: ({number(p.x)}, {number(p.y)})"
        for series in scatter.series
        for p in series.points
    ]


def _folded(label: str, width: int = 24) -> str:
    """On up to two lines. Long names of models often differ only at the end, so that is kept."""
    text = _short(label, sys.maxsize)
    if len(text) > 2 * width:
        text = f"{text[: width - 1]}…{text[-width:]}"
    half = (len(text) + 1) // 2
    return text if len(text) <= width else f"{text[:half]}\n{text[half:]}"


def _short(text: str, most: int = 24) -> str:
    text = re.sub("[\ufffe\uffff]", "\ufffd", one_line(text))  # XML has no such characters
    return text if len(text) <= most else text[: most - 1] + "…"
