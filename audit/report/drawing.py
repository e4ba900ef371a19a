"""Figures as SVG. The same figure gives the same bytes under one matplotlib."""

import io
import sys
import warnings
from itertools import cycle
from typing import TYPE_CHECKING

from ledger.audit.figures import Bars, Figure, Forest, Scatter, abridged, shortened, why_no_bar

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes

# Okabe and Ito's colours, each with a shape of its own for print.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_STACKED = (*_COLOURS[:6], "#882255", "#332288", "#999933", "#59636e")
_MARKERS = "osD^vPX"
_ROOMY = 8  # a forest plot with more rows than this sets them closer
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
                rows = len(figure.effects)
                canvas.set_figheight(0.8 + min(0.35 * rows, 0.15 * _ROOMY + 0.2 * rows))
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
    """Draw in percent of the plot's own axis, so that every format places its marks alike."""
    axis = forest.scale()
    if forest.origin is not None:
        axes.axvline(axis.at(forest.origin), color="#59636e", linewidth=1)
    for row, effect in enumerate(forest.effects):
        colour = _COLOURS[0] if effect.solid else "#59636e"
        if span := axis.span(effect.low, effect.high):
            ends = -2 if effect.low is None else span[0], 102 if effect.high is None else span[1]
            axes.plot(ends, [row, row], color=colour, linewidth=2)
            for bound, end, arrow in zip((effect.low, effect.high), ends, "<>", strict=True):
                if bound is None:
                    axes.plot(end, row, arrow, color=colour)
        for threshold in effect.thresholds:
            axes.plot([axis.at(threshold)] * 2, [row - 0.4, row + 0.4], ":", color=_COLOURS[1])
        face = colour if effect.solid else "white"
        axes.plot(axis.at(effect.value), row, "o", color=colour, markerfacecolor=face, markersize=7)
    labels = [abridged(effect.label) for effect in forest.effects]
    axes.set_yticks(range(len(labels)), labels, fontsize=9 if len(labels) > _ROOMY else 11)
    axes.set_ylim(len(labels) - 0.4, -0.6)
    axes.set_xticks(list(map(axis.at, axis.ticks)), [f"{tick:g}" for tick in axis.ticks])
    axes.set_xlim(-4, 104)
    axes.set_xlabel(shortened(forest.axis, 56), fontsize=9)
    axes.tick_params(axis="x", labelsize=9, labeltop=len(labels) > 2 * _ROOMY)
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
        text = shortened(", ".join(dict.fromkeys(names)))
        axes.annotate(text, place, (5, 5), textcoords="offset points", fontsize=9)
    axes.set_xlabel(shortened(scatter.x_axis, 56))
    axes.set_ylabel(shortened(scatter.y_axis, 40))
    axes.margins(0.12)
    axes.grid(color="#e8ebee")
    titles = (shortened(series.name, 20) for series in scatter.series)
    _legend(axes, list(zip(handles, titles, strict=True)), columns=3)


def _draw_bars(axes: "Axes", bars: Bars) -> None:
    rows, ends = range(len(bars.labels)), [0.0] * len(bars.labels)
    drawn: list[tuple[Artist, str]] = []
    for (name, values), colour in zip(bars.parts, cycle(_STACKED)):
        if any(lengths := [value or 0.0 for value in values]):
            part = axes.barh(rows, lengths, 0.6, ends, color=colour, edgecolor="white")
            drawn.append((part[0], shortened(name, 36)))
            ends = [end + length for end, length in zip(ends, lengths, strict=True)]
    for row in (row for row in rows if not ends[row]):
        text = why_no_bar(bars, row)
        axes.annotate(text, (0, row), (6, -3), textcoords="offset points", color="#59636e", size=9)
    axes.set_xlim(0, max(ends, default=0) * 1.03 or 1)
    axes.set_yticks(rows, [_folded(label) for label in bars.labels])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.set_xlabel(shortened(bars.axis, 56), fontsize=9)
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


def _folded(label: str, width: int = 24) -> str:
    """Fit a label on two lines, keeping its end, where long names of models often differ."""
    text = shortened(label, sys.maxsize)
    if len(text) > 2 * width:
        text = f"{text[: width - 1]}…{text[-width:]}"
    half = (len(text) + 1) // 2
    return text if len(text) <= width else f"{text[:half]}\n{text[half:]}"
