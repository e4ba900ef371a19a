"""The pages of failure modes: the bars, the runs behind a bar, and the replay of a run."""

import json
import sqlite3
from collections import defaultdict

import msgspec
from starlette.exceptions import HTTPException

from ledger import UnreadableError
from ledger.api.web.site import entries
from ledger.api.web.site.context import Page, PageContext, pick
from ledger.api.web.views import ModesView, StudyView
from ledger.stages.agent.findings import Findings, Hit
from ledger.stages.agent.modes import MODES
from ledger.stages.agent.trajectory import Trajectory

_RUNS = 100
_STEPS = 100
_LARGEST_TRAJECTORY = 64 << 20
_OUTCOMES = {"solved": 1, "unsolved": 0, "unknown": None}
_STEP_EVENTS = """
SELECT json_extract(data, '$.number'), seq FROM uses CROSS JOIN events ON seq = used
WHERE event = ? AND type = 'ledger.agent.step'
"""


def sources(view: StudyView) -> dict[str | None, ModesView]:
    """Return the failure modes by stage, with the observed runs under None."""
    found: dict[str | None, ModesView | None] = {name: s.modes for name, s in view.stages.items()}
    return {name: modes for name, modes in (found | {None: view.observed}).items() if modes}


def modes(context: PageContext) -> Page:
    found, name = sources(context.view), context.query.get("stage")
    if name is not None:
        context.stage(name)
    elif None not in found:
        name = next(iter(found), None)
    tables = context.stage(name).tables if name else {}  # these know their trials
    return Page("modes.html", sources=found, name=name, modes=found.get(name), stage_tables=tables)


def runs(context: PageContext) -> Page:
    view, name = context.view, context.query.get("stage")
    if name is not None:
        pick(view.stages, name, "stage")
    mode, outcome = context.choice("mode", list(MODES)), context.choice("outcome", list(_OUTCOMES))
    wanted: dict[str, object] = {"+stage IS ?": name, "superseded = ?": 0}
    wanted |= {f"{by} = ?": context.query[by] for by in ("model", "tier") if by in context.query}
    if outcome:
        wanted["solved IS ?"] = _OUTCOMES[outcome]
    if mode:
        found = "'hit', 'clear'" if context.choice("found", ["assessed"]) else "'hit'"
        wanted[f"(SELECT status FROM findings WHERE run = event AND mode = ?) IN ({found})"] = mode
    part = context.paginate_query(
        f"SELECT * FROM runs WHERE {' AND '.join(wanted)}", list(wanted.values()), _RUNS
    )
    sql = "SELECT mode, steps, evidence FROM findings WHERE run = ? AND +status = 'hit' ORDER BY 1"
    hits = {run["event"]: context.rows(sql, run["event"]) for run in part.rows}
    return Page("runs.html", name=name, mode=mode, query=context.query, part=part, hits=hits)


def replay(context: PageContext, seq: str) -> Page:
    size = context.log.size
    if not (found := context.rows("SELECT * FROM runs WHERE event = ? AND event < ?", seq, size)):
        raise HTTPException(404, f"Event {seq} is no agent's run.")
    run, mode = found[0], context.choice("mode", list(MODES))
    refs = context.log.event(run["event"]).blobs
    try:
        content = [context.blob(refs[n], _LARGEST_TRAJECTORY) for n in ("trajectory", "findings")]
        trajectory = msgspec.json.decode(content[0], type=Trajectory)
        findings = msgspec.json.decode(content[1], type=Findings)
    except (UnreadableError, KeyError, msgspec.MsgspecError) as error:
        return Page("replay.html", run=run, why=str(error))
    findings = {name: finding for name, finding in findings.items() if name in MODES}
    flagged: defaultdict[int, list[tuple[str, Hit]]] = defaultdict(list)
    for name, finding in findings.items():
        for hit in finding.hits:
            for step in hit.steps:
                flagged[step].append((name, hit))

    def step_url(number: int) -> str:
        return f"{context.here(start=(number - 1) // _STEPS * _STEPS or None)}#step-{number}"

    return Page(
        "replay.html",
        run=run,
        mode=mode,
        refs=refs,
        trajectory=trajectory,
        findings=findings,
        flagged=dict(flagged),
        disputes=_disputes(context, run),
        part=context.paginate(trajectory.steps, _STEPS),
        step_url=step_url,
        step_events=dict(map(tuple, context.rows(_STEP_EVENTS, run["event"]))),
        arguments=entries.arguments,
    )


def _disputes(context: PageContext, run: sqlite3.Row) -> dict[tuple[str, str], sqlite3.Row]:
    """Return the resolved flags of a run's hits, by mode and steps."""
    where, values = "about = ?", [run["event"]]
    if run["stage"] is not None:
        where, values = "trial = ? AND stage = ?", [run["trial"], run["stage"]]
    rows = context.rows(f"SELECT * FROM flags WHERE {where} AND +resolved IS NOT NULL", *values)
    return {(row["mode"], str(json.loads(row["steps"] or "[]"))): row for row in rows}
