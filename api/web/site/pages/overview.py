"""The first page: whether the log verifies, and what a reader should weigh."""

from collections.abc import Iterator

from api.web.site import links
from api.web.site.pages.flags import open_by_people
from api.web.site.pages.modes import sources
from api.web.site.visit import Download, Page, Visit
from api.web.views import StudyView
from audit.tables import count

_MOST_STAGES = 30


def overview(visit: Visit) -> Page:
    snapshot = visit.standing.snapshot
    if not snapshot.verification.ok:
        named = {problem.seq for problem in snapshot.verification.problems}
        sql = "SELECT 1 FROM events WHERE seq = ?"
        present = [seq for seq in named if visit.rows(sql, seq)]
        return Page("withheld.html", verification=snapshot.verification, present=present)
    flags, flagged = open_by_people(visit)
    # What bears on the whole log comes before what bears on one stage.
    unestablished = sorted(
        snapshot.verification.not_established,
        key=lambda line: line.partition(": ")[0] in visit.view.stages,
    )
    return Page(
        "overview.html",
        verification=snapshot.verification,
        unestablished=unestablished,
        key=str(visit.log.keys[-1]),
        stages=visit.part(list(visit.view.stages.items()), _MOST_STAGES),
        checks=list(_checks(visit.view, flagged)),
        flags=flags,
        flagged=flagged,
        sources=sources(visit.view),
    )


def mark(visit: Visit) -> Download:
    return Download(visit.standing.mark.encode())


def checkpoint(visit: Visit) -> Download:
    return Download(visit.log.checkpoint.note.encode(), name="checkpoint.txt")


def _checks(view: StudyView, flagged: int) -> Iterator[tuple[str, str, bool, str]]:
    """Each has a question, its answer, whether that needs a closer look, and where to look."""
    analyses = [stage.analysis for stage in view.stages.values()]
    planned = sum(analysis.trials.planned for analysis in analyses)
    failed = sum(analysis.trials.failed for analysis in analyses)
    missing = sum(analysis.trials.missing for analysis in analyses)
    answer = f"Of {planned:,} planned, {failed:,} failed and {missing:,} missing"
    if not failed + missing:
        answer = f"All {planned:,} completed" if planned else "None is planned yet"
    yield "Did every trial finish?", answer, bool(failed + missing), "#stages"

    changes = [change for a in analyses for change in (*a.amendments, *a.deviations)]
    late = sum(change.timing != "before any trial" for change in changes)
    answer = (
        f"{count(len(changes), 'change')}, {f'{late:,}' if late else 'none'} after trials began"
    )
    answer = answer if changes else "No amendment or deviation"
    yield "Did the plan change?", answer, bool(late), links.table("changes")

    results = [result for analysis in analyses for result in analysis.hypotheses]
    confirmatory = sum(result.confirmatory for result in results)
    imported = sum(result.evidence == "imported" for result in results)
    answer = (
        f"{confirmatory:,} of {len(results):,} confirmatory"
        if results
        else "None is stated, so nothing is tested"
    )
    answer += f"; {imported:,} on imported results" * bool(imported)
    doubtful = confirmatory < len(results) or bool(imported) or not results
    yield "Were the tests frozen first?", answer, doubtful, links.table("hypotheses")

    answer = count(flagged, "open flag") if flagged else "No open flag"
    yield "Has anyone objected?", answer, bool(flagged), "/flags"
