"""The pages of failure modes: the bars, the runs behind a bar, and the replay of a run."""

import json
from collections import defaultdict

import msgspec
from starlette.exceptions import HTTPException

from ledger import UnreadableError
from ledger.api.web.site.context import SQL, Page, PageContext, pick
from ledger.stages.agent.findings import Findings, Hit
from ledger.stages.agent.modes import MODES
from ledger.stages.agent.trajectory import Trajectory

_RUNS = 100
_LARGEST_TRAJECTORY = 64 << 20


def modes(context: PageContext) -> Page:
    found, name = context.view.modes, context.query.get("stage")
    if name is None and None not in found:
        name = next(iter(found), None)
    tables = {} if name is None else context.stage(name).tables  # these know their trials
    return Page("modes.html", sources=found, name=name, modes=found.get(name), stage_tables=tables)


def runs(context: PageContext) -> Page:
    stages, name = context.view.stages, context.query.get("stage")
    if name is not None:
        pick(stages, name, "stage")
    filters = {by: context.query.get(by) for by in ("stage", "model", "tier")}
    filters["mode"] = mode = context.choice("mode", MODES)
    filters["outcome"] = context.choice("outcome", ["solved", "unsolved", "unknown"])
    filters["found"] = mode and context.choice("found", ["assessed"])
    part = context.paginate_query(SQL["runs"], _RUNS, **filters)
    hits = {run["event"]: context.rows(SQL["hits"], seq=run["event"]) for run in part.rows}
    return Page("runs.html", name=name, mode=mode, part=part, hits=hits)


def replay(context: PageContext, seq: int) -> Page:
    if not (run := context.row(SQL["run"], seq=seq)):
        raise HTTPException(404, f"Event {seq} is no agent's run.")
    mode, refs = context.choice("mode", MODES), context.log.event(seq).blobs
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
    disputes = context.rows(SQL["disputes"], **dict(run))
    return Page(
        "replay.html",
        run=run,
        mode=mode,
        refs=refs,
        trajectory=trajectory,
        findings=findings,
        flagged=dict(flagged),
        disputes={(row["mode"], str(json.loads(row["steps"] or "[]"))): row for row in disputes},
        step_events=dict(map(tuple, context.rows(SQL["step_events"], seq=seq))),
    )
