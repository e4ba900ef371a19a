"""The parts of a table: rates and totals over trials, rows that cite them, and a caption."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from ledger.audit.analysis.provenance import of_trials
from ledger.audit.repair.results import CompletedTrial
from ledger.audit.statistics.exact import tidy
from ledger.audit.statistics.intervals import mean
from ledger.audit.tables import Cell, Row, Table

_CAPTIONS = tomllib.loads(Path(__file__).with_name("captions.toml").read_text("utf-8"))


def task_mean(per_task: Iterable[Iterable[float | None]]) -> float | None:
    """Return the mean over tasks of each task's own mean, or None if no task has a value."""
    defined = ([float(value) for value in values if value is not None] for values in per_task)
    means = [mean(values) for values in defined if values]
    return tidy(mean(means)) if means else None


def rate(trials: Iterable[CompletedTrial], metric: str) -> float | None:
    per_task = defaultdict(list)
    for trial in trials:
        per_task[trial.task.id].append(trial.metrics[metric])
    return task_mean(per_task.values())


def totals(trials: Sequence[CompletedTrial], *metrics: str) -> list[int | None]:
    """Sum each metric over the trials. With no trials a sum is None, and not 0."""
    return [sum(int(t.metrics[name] or 0) for t in trials) if trials else None for name in metrics]


def row(trials: Iterable[CompletedTrial], *cells: Cell) -> Row:
    """Return a row that cites exactly these trials, which may be of several stages."""
    stages, ids = {}, defaultdict(list)
    for trial in trials:
        for cited in trial, *trial.judged_by:
            stages[cited.task.stage.name] = cited.task.stage
            ids[cited.task.stage.name].append(cited.planned.id)
    return [*cells], [one for name, stage in stages.items() for one in of_trials(stage, ids[name])]


def captioned(
    name: str, columns: list[str], rows: list[Row], *remarks: str, **values: object
) -> Table:
    """Caption a table from `captions.toml`. `values` fill in the note, and `remarks` follow it."""
    caption = _CAPTIONS[name]
    note = " ".join([caption.get("note", "").format(**values), *remarks]).lstrip()
    title, detail = caption["title"], caption.get("detail", False)
    return Table.of(name, title, columns, rows, note, detail=detail)
