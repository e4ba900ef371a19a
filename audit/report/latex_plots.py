"""A forest plot in LaTeX's own `picture`, which needs no package and no file."""

from collections.abc import Callable

from ledger.audit.axes import Axis
from ledger.audit.figures import Forest, ForestRow, abridged
from ledger.audit.tables import estimate


def forest_lines(forest: Forest, escaped: Callable[[str], str]) -> str:
    """Return a line for each row, so that a long plot can break across pages."""
    axis = forest.scale()
    lines = [
        _line(
            escaped(abridged(row.label, 26)),
            _marks(row, axis, forest.origin),
            escaped(estimate(row.value, row.low, row.high)),
        )
        for row in forest.effects
    ]
    ticks = (
        rf"\put({axis.at(t)},9){{\line(0,-1){{2}}}}"
        rf"\put({axis.at(t)},3){{\makebox(0,0){{\tiny {t:g}}}}}"
        for t in axis.ticks
    )
    lines.append(r"\nopagebreak" + _line("", r"\put(0,9){\line(1,0){100}}" + "".join(ticks), ""))
    start = r"\setlength{\unitlength}{0.0034\linewidth}\offinterlineskip"
    caption = (
        rf"\nopagebreak\smallskip\makebox[\linewidth]{{{escaped(abridged(forest.axis, 70))}}}\par"
    )
    return "\n".join([f"{{{start}", *lines, f"{caption}}}"])


def _line(label: str, marks: str, values: str) -> str:
    return (
        rf"\makebox[0.33\linewidth][r]{{\smash{{{label}}}\quad}}"
        rf"\begin{{picture}}(100,10)(0,2){marks}\end{{picture}}"
        rf"\rlap{{\quad\smash{{{values}}}}}\par"
    )


def _marks(row: ForestRow, axis: Axis, origin: float | None) -> str:
    marks = [] if origin is None else [rf"\put({axis.at(origin)},-1){{\line(0,1){{10}}}}"]
    marks += [
        rf"\multiput({axis.at(end)},0)(0,2){{5}}{{\line(0,1){{0.8}}}}" for end in row.thresholds
    ]
    if span := axis.span(row.low, row.high):
        marks.append(rf"\put({span[0]},4){{\line(1,0){{{span[1] - span[0]:.2f}}}}}")
        marks += [r"\put(3,4){\vector(-1,0){3}}"] * (row.low is None)
        marks += [r"\put(97,4){\vector(1,0){3}}"] * (row.high is None)
    marks.append(rf"\put({axis.at(row.value)},4){{\circle{'*' * row.solid}{{4}}}}")
    return "".join(marks)
