"""Means by factors and item columns together, such as models by benchmarks."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec import Struct

from ledger import InputError
from ledger.audit.analysis import accounting, provenance
from ledger.audit.analysis.exploration import item_column
from ledger.audit.analysis.means import Mean, kinds_of_mean, means_of, units_heading
from ledger.audit.tables import Cell, Row, Table, TrialSelection, count, estimate, interval
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.design.schema import MOST_GROUPS, Condition
from ledger.stages.events.stage import Stage
from ledger.stages.inputs.toml import text_of

_GRID_WIDTH = 4  # so many estimates with their intervals fit across a terminal or a page

_Key = tuple[str, ...]  # a group's value of each name
_Trials = dict[_Key, list[TrialSelection]]


class Breakdown(Struct, frozen=True):
    names: list[str] = []  # the factors and item columns
    means: list[Mean] = []
    tables: list[Table] = []


def breakdown(stage: Stage, asked: Sequence[str] = ()) -> Breakdown:
    """Return the means by the names that a reader `asked` for, or else by the frozen ones."""
    design = stage.frozen.design
    if not (names := list(dict.fromkeys(asked or design.analysis.by))):
        return Breakdown()
    remark = "" if names == design.analysis.by else "This grouping was not frozen."
    if design.factors.keys().isdisjoint(names):
        names = [*(factor for factor in design.factors if factor != design.analysis.unit), *names]
    groups = list(_groups(stage, names))
    if asked and len(groups) > MOST_GROUPS:
        raise InputError(
            f"--by: {' and '.join(names)} make {len(groups):,} groups, and the limit is "
            f"{MOST_GROUPS:,}; `ledger trials {stage.name} --items` gives every trial"
        )
    means = means_of(stage, groups)
    trials = {_key(levels): _selection(stage.frozen, levels, some) for levels, some in groups}
    by_metric = defaultdict(list)
    for mean in means:
        by_metric[mean.metric].append(mean)
    layout = _grids if len(names) == 2 else _list
    tables = [t for some in by_metric.values() for t in layout(names, some, trials, remark)]
    return Breakdown(names, means, tables)


def _groups(stage: Stage, names: list[str]) -> Iterator[tuple[Condition, list[Trial]]]:
    """Yield the planned trials of each combination that has any."""
    frozen, factors = stage.frozen, stage.frozen.design.factors
    columns = {n: item_column(frozen, n, "--by", factors) for n in names if n not in factors}
    for condition, trials in accounting.grouped(stage, [n for n in names if n in factors]):
        parts = defaultdict(list)
        for trial in trials:
            parts[tuple(values[trial.item.id] for values in columns.values())].append(trial)
        for labels in sorted(parts, key=lambda labels: list(map(_in_order, labels))):
            levels = condition | dict(zip(columns, labels, strict=True))
            yield {name: levels[name] for name in names}, parts[labels]


def _in_order(label: str) -> tuple[int, str]:
    """Return a key that puts 2 before 10, and numbers before words."""
    return len(label) if label.isdecimal() else 2**31, label


def _key(levels: Condition) -> _Key:
    return tuple(map(text_of, levels.values()))


def _selection(frozen: FrozenDesign, levels: Condition, some: list[Trial]) -> list[TrialSelection]:
    condition = {name: level for name, level in levels.items() if name in frozen.design.factors}
    (whole,) = provenance.of_condition(condition)
    items = sorted({trial.item.id for trial in some}) if condition != levels else None
    return [TrialSelection(levels=whole.levels, items=items)]


def _list(names: list[str], means: list[Mean], trials: _Trials, remark: str) -> Iterator[Table]:
    rows: list[Row] = [
        ([*_key(m.condition), m.mean, interval(*m.ci), m.clusters], trials[_key(m.condition)])
        for m in means
    ]
    columns = [*names, "Mean", "95% interval", units_heading(means)]
    yield Table.of(*_heading(names, means), columns, rows, _note(means, remark))


def _grids(names: list[str], means: list[Mean], trials: _Trials, remark: str) -> Iterator[Table]:
    """Yield a grid with the first name down its side. One that is too wide is turned, or split."""
    cells = {_key(mean.condition): mean for mean in means}
    down, across = (list(dict.fromkeys(values)) for values in zip(*cells, strict=True))
    if turned := len(across) > max(_GRID_WIDTH, len(down)):
        down, across = across, down
    fewest, most = min(m.clusters for m in means), max(m.clusters for m in means)
    size = f"{fewest:,} to " * (fewest < most) + f"{most:,} {units_heading(means).lower()}"
    note = f"Each cell has a mean and its 95% interval, from {size}. {_note(means, remark)}"
    name, title = _heading(names, means)
    for start in range(0, len(across), _GRID_WIDTH):
        part, rows = across[start : start + _GRID_WIDTH], list[Row]()
        for side in down:
            keys = [(top, side) if turned else (side, top) for top in part]
            shown: list[Cell] = [
                estimate(cells[key].mean, *cells[key].ci) if key in cells else "n/a" for key in keys
            ]
            rows.append(([side, *shown], [one for key in keys for one in trials.get(key, ())]))
        is_last = start + _GRID_WIDTH >= len(across)
        columns, more = [names[turned], *part], ", continued" * bool(start)
        yield Table.of(name, title + more, columns, rows, note.strip() * is_last)


def _heading(names: list[str], means: list[Mean]) -> tuple[str, str]:
    """Return a table's name and its title."""
    metric = means[0].metric
    return f"means_by_{metric}", f"{metric} by {' and '.join(names)}"


def _note(means: list[Mean], remark: str) -> str:
    sentences = kinds_of_mean(means)
    if excluded := sum(mean.excluded for mean in means):
        sentences.append(f"The frozen rules exclude {count(excluded, 'trial')}.")
    if left_out := sum(mean.left_out for mean in means):
        sentences.append(f"Left out for want of a value: {count(left_out, 'planned trial')}.")
    return " ".join(filter(None, [*sentences, remark]))
