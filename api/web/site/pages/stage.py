"""A stage, and the parts of it that have pages of their own."""

import threading
from collections.abc import Iterator
from functools import lru_cache

from ledger.api.web.site import entries
from ledger.api.web.site.pages.flags import open_by_people
from ledger.api.web.site.visit import Download, Page, Visit, nth, pick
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


def stage(visit: Visit, name: str) -> Page:
    view = visit.stage(name)
    moments = sorted([*_firsts(visit, name, view), *view.timeline], key=lambda m: m.event)
    flags, flagged = open_by_people(visit, name)
    return Page(
        "stage.html",
        name=name,
        view=view,
        results=visit.part(view.analysis.hypotheses, _ROWS),
        moments=moments[:_MOST_MOMENTS],
        later_moments=len(moments[_MOST_MOMENTS:]),
        texts=_texts(visit, view.freezes[0]),
        flags=flags,
        flagged=flagged,
    )


def version(visit: Visit, name: str, number: str) -> Page:
    view = visit.stage(name)
    freeze = nth(view.freezes, int(number), "version")
    return Page(
        "version.html",
        name=name,
        view=view,
        number=int(number),
        freeze=freeze,
        texts=_texts(visit, freeze),
        files=visit.part(freeze.files, _ROWS),
    )


def table(visit: Visit, name: str, table: str) -> Page:
    found = pick(visit.stage(name).tables, table, "table")
    return Page("rows.html", name=name, key=table, shown=found, part=visit.part(found.rows, _ROWS))


def hypothesis(visit: Visit, name: str, id: str) -> Page:
    view = visit.stage(name)
    found = pick(view.hypotheses, id, "hypothesis")
    return Page(
        "hypothesis.html",
        name=name,
        result=found.result,
        freeze=view.freezes[found.result.version - 1],
        clusters=found.clusters,
        part=visit.part(found.clusters.rows, _ROWS),
    )


def figure(visit: Visit, name: str, number: str) -> Download:
    return Download(drawn(nth(visit.stage(name).figures, int(number), "figure")), "image/svg+xml")


@lru_cache(maxsize=MOST_DRAWN)
def drawn(figure: Figure) -> bytes:
    with _DRAWING:
        return as_svg(figure)


def _texts(visit: Visit, freeze: FreezeView) -> list[entries.Text]:
    refs = {"The plan": freeze.plan, "The design": freeze.design}
    return [text for label, ref in refs.items() if ref for text in entries.read(visit, label, ref)]


def _firsts(visit: Visit, name: str, view: StageView) -> Iterator[TimelineEntry]:
    """What first happened under each version, before the next one."""
    ends = [*(freeze.event for freeze in view.freezes[1:]), visit.log.size]
    for freeze, end in list(zip(view.freezes, ends, strict=True))[:_MOST_MOMENTS]:
        found = {"First trial started": freeze.first_start}
        for what, type in _FIRSTS.items():
            sql = "SELECT min(seq) FROM events WHERE stage = ? AND type = ? AND seq > ?"
            found[what] = visit.rows(sql, name, type, freeze.event)[0][0]
        for what, seq in found.items():
            if seq is not None and seq < end:
                yield TimelineEntry(seq, visit.log.event(seq).time, what, "")
