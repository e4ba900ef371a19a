"""An analysis script's runs as the sentences that the terminal, reports and the site all show."""

import json
from collections.abc import Iterator
from itertools import islice

from ledger.audit.analysis.script import ScriptAnalysis, ScriptRun
from ledger.audit.tables import Section
from ledger.strictjson import Json

_MOST_VALUES = 200
_LONGEST_LINE = 1000


def script_sections(script: ScriptAnalysis | None) -> list[Section]:
    """Return a section for the current script, and then one for each earlier run."""
    if script is None:
        return []
    return [
        Section(_title(run, run is script), [_cut(line) for line in _lines(run, script)])
        for run in (script, *reversed(script.earlier))
    ]


def _title(run: ScriptRun, is_current: bool) -> str:
    name = f" {run.function:.200}" if run.function else ""
    state = run.status if run.event is None else "recorded, not recomputed"
    earlier = f"Earlier script{name}, of version {run.version} of the design"
    return f"{f'Analysis script{name}' if is_current else earlier} ({state})"


def _lines(run: ScriptRun, script: ScriptAnalysis) -> Iterator[str]:
    how = {"frozen": "frozen", "added": "added by amendment", "changed": "changed by amendment"}
    what = how[run.origin] if run.function else "removed by amendment"
    when = run.timing + " of this stage started" * (run.timing == "before any trial")
    yield f"The script was {what} {when}, at event {run.since}."
    if run.function and script.trials_imported:
        yield "The results are imported, so they may have been known before that."
    if run.changed_files:
        yield f"Files that it can read have changed since: {', '.join(run.changed_files)}."
    if run.status == "not run" and run is script:
        yield "It has no result yet. `ledger run` runs it once the stage is complete."
    if run.status == "completed":
        yield f"Event {run.event} records its result, which is the author's and gets no verdict."
    if run.status == "failed":
        yield f"It failed ({run.cause}), at event {run.event}."
    if run.error:
        yield run.error.rstrip().rpartition("\n")[2]
    if run.unreadable:
        yield f"What it gave is not shown: {run.unreadable}."
    if run.result is not None:
        values = _values("result", run.result)
        yield from islice(values, _MOST_VALUES)
        yield from ("`ledger analyze --json` has the further values." for _ in islice(values, 1))
    yield from islice(run.notes, _MOST_VALUES)
    if run.figures:
        yield f"It saved {', '.join(figure.name for figure in run.figures)}."


def _values(place: str, value: Json) -> Iterator[str]:
    """Yield a line for each value, with every digit that was recorded."""
    if isinstance(value, dict) and value:
        for key, part in value.items():
            yield from _values(f"{place}.{key}", part)
    else:
        yield f"{place} = {json.dumps(value, ensure_ascii=False)}"


def _cut(line: str) -> str:
    if len(line) <= _LONGEST_LINE:
        return line
    return f"{line[:_LONGEST_LINE]}… ({len(line):,} characters)"
