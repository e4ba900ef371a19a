"""The pages of a stage, and of its versions, tables, hypotheses and figures."""

import threading
from collections.abc import Iterator
from functools import lru_cache

from ledger.api.web.site import entries
from ledger.api.web.site.context import Download, Page, PageContext, nth, pick
from ledger.api.web.site.pages.flags import open_by_people
from ledger.api.web.views import FreezeView, StageView
from ledger.audit.analysis.timeline import TimelineEntry
from ledger.audit.figures import Figure
from ledger.audit.report.drawing import as_svg
from ledger.stages.events.calls import ModelRequested
from ledger.stages.events.records import Executed

MOST_DRAWN = 64
_ROWS = 100
_MOST_MOMENTS = 60
_FIRSTS = {"First model call": ModelRequested.TYPE, "First execution": Executed.TYPE}
_DRAWING = threading.Lock()  # matplotlib's settings are process-wide


def stage(context: PageContext, name: str) -> Page:
    view = context.stage(name)
    moments = sorted([*_firsts(context, name, view), *view.timeline], key=lambda m: m.event)
    flags, flagged = open_by_people(context, name)
    return Page(
        "stage.html",
        name=name,
        view=view,
        results=context.paginate(view.analysis.hypotheses, _ROWS),
        moments=moments[:_MOST_MOMENTS],
        later_moments=len(moments[_MOST_MOMENTS:]),
        texts=_texts(context, view.freezes[0]),
        flags=flags,
        flagged=flagged,
    )


def version(context: PageContext, name: str, number: str) -> Page:
    view = context.stage(name)
    freeze = nth(view.freezes, int(number), "version")
    return Page(
        "version.html",
        name=name,
        view=view,
        number=int(number),
        freeze=freeze,
        texts=_texts(context, freeze),
        files=context.paginate(freeze.files, _ROWS),
    )


def table(context: PageContext, name: str, table: str) -> Page:
    found = pick(context.stage(name).tables, table, "table")
    part = context.paginate(found.rows, _ROWS)
    return Page("rows.html", name=name, key=table, shown=found, part=part)


def hypothesis(context: PageContext, name: str, id: str) -> Page:
    view = context.stage(name)
    found = pick(view.hypotheses, id, "hypothesis")
    return Page(
        "hypothesis.html",
        name=name,
        result=found.result,
        freeze=view.freezes[found.result.version - 1],
        clusters=found.clusters,
        part=context.paginate(found.clusters.rows, _ROWS),
    )


def figure(context: PageContext, name: str, number: str) -> Download:
    return Download(drawn(nth(context.stage(name).figures, int(number), "figure")), "image/svg+xml")


@lru_cache(maxsize=MOST_DRAWN)
def drawn(figure: Figure) -> bytes:
    with _DRAWING:
        return as_svg(figure)


def _texts(context: PageContext, freeze: FreezeView) -> list[entries.BlobText]:
    refs = {"The plan": freeze.plan, "The design": freeze.design}
    return [t for label, ref in refs.items() if ref for t in entries.read(context, label, ref)]


def _firsts(context: PageContext, name: str, view: StageView) -> Iterator[TimelineEntry]:
    """Yield the first trial, model call and execution under each version of the stage."""
    ends = [*(freeze.event for freeze in view.freezes[1:]), context.log.size]
    for freeze, end in list(zip(view.freezes, ends, strict=True))[:_MOST_MOMENTS]:
        found = {"First trial started": freeze.first_start}
        for what, type in _FIRSTS.items():
            sql = "SELECT min(seq) FROM events WHERE stage = ? AND type = ? AND seq > ?"
            found[what] = context.rows(sql, name, type, freeze.event)[0][0]
        for what, seq in found.items():
            if seq is not None and seq < end:
                yield TimelineEntry(seq, context.log.event(seq).time, what, "")
