"""The pages that list the trials behind a number, and the events of one trial."""

import json
import sqlite3
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from starlette.exceptions import HTTPException

from ledger.api.web.site import entries
from ledger.api.web.site.context import Page, PageContext, nth, pick
from ledger.api.web.views import FreezeView
from ledger.audit.tables import Cell, Table, TrialSelection
from ledger.stages.design.frozen import Trial

_TRIALS = 100
_EVENTS = 40
_MOST_METRICS = 6
_STATUSES = "completed", "failed", "missing"
_STORY = """
WITH RECURSIVE story (seq) AS (
    SELECT seq FROM events WHERE trial = ?2 AND stage = ?1
    UNION SELECT used FROM uses JOIN story ON uses.event = story.seq
), attempts (seq) AS (  -- a reply may be shared with the trial that asked for it
    SELECT attempt.value FROM story CROSS JOIN events USING (seq)
    CROSS JOIN calls ON effect = json_extract(data, '$.effect') AND calls.stage = ?1
    CROSS JOIN json_each(json_array(request, answer)) AS attempt
    WHERE +events.type = 'ledger.model.replied' AND calls.trial != ?2
)
SELECT seq, type FROM events
WHERE seq IN (SELECT seq FROM story UNION SELECT seq FROM attempts) AND seq < ?3 ORDER BY seq
"""


@dataclass(frozen=True)
class TrialListing:
    stage: str
    trial: Trial
    status: str
    row: sqlite3.Row | None  # None if an amendment dropped it before it started
    metrics: dict[str, object]


def selected(context: PageContext, name: str) -> Page:
    """List the trials of a table's row, a hypothesis, its arm or cluster, or the whole stage."""
    view, query = context.stage(name), context.query
    selections, table, result = [TrialSelection()], None, None
    if "hypothesis" in query:
        found = pick(view.hypotheses, query["hypothesis"], "hypothesis")
        arm, result = context.choice("arm", list(found.arms)), found.result
        selections = [one for key, some in found.arms.items() if arm in (None, key) for one in some]
        table = found.clusters if "row" in query else None
    elif "table" in query:
        table = pick(view.tables, query["table"], "table")
    row: list[Cell] = []
    if table:
        row, selections = _row(table, context.number("row"))
    plans = _places(context, name, selections)
    counts = Counter[str]()
    for _, freeze, places in plans:
        counts.update(map(freeze.statuses.__getitem__, places))
    if status := context.choice("status", _STATUSES):
        plans = [(n, f, [p for p in ps if f.statuses[p] == status]) for n, f, ps in plans]
    part = context.paginate(range(sum(len(places) for _, _, places in plans)), _TRIALS)
    listed = [_listed(context, plans, index) for index in part.rows]
    # Only a few metrics fit, so those come first that the hypothesis or the row speaks of.
    spoken = [result.metric] if result else [*row, *(table.columns if table else ())]
    named = {str(word).partition(" ")[0].lower() for word in spoken}
    reported = dict.fromkeys(metric for one in listed for metric in one.metrics)
    metrics = sorted(reported, key=lambda metric: metric.partition(" ")[0].lower() not in named)
    return Page(
        "trials.html",
        name=name,
        shown=table,
        row=row,
        result=result,
        context=context,
        status=status,
        counts={key: counts[key] for key in _STATUSES},
        part=part,
        listed=listed,
        metrics=metrics[:_MOST_METRICS],
    )


def trial(context: PageContext, name: str, id: str) -> Page:
    freezes = context.stage(name).freezes
    if (row := _trial_row(context, name, id)) is None:
        if dropped := next((t for freeze in freezes for t in freeze.trials if t.id == id), None):
            return Page("dropped.html", name=name, trial=dropped)
        raise HTTPException(404, f"Stage {name} has no trial {id!r}.")
    story = context.rows(_STORY, name, id, context.log.size)
    kind = context.query.get("type")
    part = context.paginate([seq for seq, type in story if kind in (None, type)], _EVENTS)
    kinds = Counter(type for _, type in story)
    return Page(
        "trial.html",
        name=name,
        trial=row,
        metrics=json.loads(row["metrics"] or "{}"),
        replay=bool(context.rows("SELECT 1 FROM runs WHERE event = ?", row["finished"])),
        flags=context.rows("SELECT * FROM flags WHERE trial = ? AND stage = ? LIMIT 20", id, name),
        context=context,
        kinds=[(type, entries.title_of(type), amount) for type, amount in kinds.items()],
        total=len(story),
        part=part,
        entries=[entries.entry(context, seq, in_story=True) for seq in part.rows],
    )


def _row(table: Table, number: int) -> tuple[list[Cell], list[TrialSelection]]:
    return nth(table.rows, number, "row"), nth(table.provenance, number, "row")


def _places(
    context: PageContext, name: str, selections: Sequence[TrialSelection]
) -> list[tuple[str, FreezeView, list[int]]]:
    """Return the selected trials' indices by stage and version, with no trial twice."""
    chosen: dict[tuple[str, int], set[int]] = {}
    for selection in selections:
        freezes = context.stage(stage := selection.stage or name).freezes
        version = max(n for n, f in enumerate(freezes) if selection.manifest in (None, f.manifest))
        chosen.setdefault((stage, version), set()).update(freezes[version].places(selection))
    plans: list[tuple[str, FreezeView, list[int]]] = []
    for (stage, version), places in chosen.items():
        freeze = context.stage(stage).freezes[version]
        if seen := {f.trials[p].id for other, f, ps in plans if other == stage for p in ps}:
            places = {place for place in places if freeze.trials[place].id not in seen}
        plans.append((stage, freeze, sorted(places)))
    return plans


def _listed(
    context: PageContext, plans: list[tuple[str, FreezeView, list[int]]], index: int
) -> TrialListing:
    stage, freeze, places = plans[0]
    if index >= len(places):
        return _listed(context, plans[1:], index - len(places))
    trial, status = freeze.trials[places[index]], freeze.statuses[places[index]]
    row = _trial_row(context, stage, trial.id)
    metrics = json.loads(row["metrics"] or "{}") if row and status != "missing" else {}
    return TrialListing(stage, trial, status, row, metrics)


def _trial_row(context: PageContext, stage: str, id: str) -> sqlite3.Row | None:
    found = context.rows("SELECT * FROM trials WHERE stage = ? AND trial = ?", stage, id)
    return found[0] if found else None
