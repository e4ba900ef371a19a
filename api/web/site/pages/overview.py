"""The first page: whether the log verifies, and what a reader should weigh."""

from collections.abc import Iterator, Sequence

from ledger.api.web.site import links
from ledger.api.web.site.context import Download, Page, PageContext
from ledger.api.web.site.pages.flags import open_by_people, tally
from ledger.api.web.site.pages.modes import sources
from ledger.api.web.views import StageView, StudyView
from ledger.audit.analysis.decisions import HypothesisResult
from ledger.audit.tables import count
from ledger.stages.agent.policies import POLICIES

_MOST_STAGES = 30


def overview(context: PageContext) -> Page:
    snapshot = context.log_status.snapshot
    if not snapshot.verification.ok:
        named = {problem.seq for problem in snapshot.verification.problems}
        sql = "SELECT 1 FROM events WHERE seq = ?"
        present = [seq for seq in named if context.rows(sql, seq)]
        return Page("withheld.html", verification=snapshot.verification, present=present)
    flags, flagged = open_by_people(context)
    # What bears on the whole log comes before what bears on one stage.
    unestablished = sorted(
        snapshot.verification.not_established,
        key=lambda line: line.partition(": ")[0] in context.view.stages,
    )
    return Page(
        "overview.html",
        verification=snapshot.verification,
        unestablished=unestablished,
        key=str(context.log.keys[-1]),
        stages=context.paginate(list(context.view.stages.items()), _MOST_STAGES),
        checks=list(_checks(context.view, flagged, tally(context)["resolved"])),
        imported=any(map(_is_imported, context.view.stages.values())),
        flags=flags,
        flagged=flagged,
        sources=sources(context.view),
    )


def revision(context: PageContext) -> Download:
    return Download(context.log_status.revision.encode())


def checkpoint(context: PageContext) -> Download:
    return Download(context.log.checkpoint.note.encode(), name="checkpoint.txt")


def _is_imported(stage: StageView) -> bool:
    return stage.analysis.protocol == "external"


def _checks(view: StudyView, flagged: int, resolved: int) -> Iterator[tuple[str, str, bool, str]]:
    """Yield a reviewer's questions, each with its answer, whether to look closer, and where."""
    analyses = [stage.analysis for stage in view.stages.values()]
    planned = sum(analysis.trials.planned for analysis in analyses)
    failed = sum(analysis.trials.failed for analysis in analyses)
    missing = sum(analysis.trials.missing for analysis in analyses)
    answer = f"Of {planned:,} planned, {failed:,} failed and {missing:,} missing"
    if not failed + missing:
        answer = f"All {planned:,} completed" if planned else "None is planned yet"
    agents = (stage.modes.groups["model"] for stage in view.stages.values() if stage.modes)
    scripted = sum(groups[name].runs for groups in agents for name in groups if name in POLICIES)
    scripted += sum(
        c.planned
        for a in analyses
        for c in a.conditions
        if "repairer" in c.condition and a.protocol == "repair"
    )
    answer += f"; {scripted:,} scripted, with no model" * bool(scripted)
    doubtful = bool(failed + missing + scripted) or not planned
    yield "Did every trial finish?", answer, doubtful, "#stages"

    changes = [change for a in analyses for change in (*a.amendments, *a.deviations)]
    late = sum(change.timing != "before any trial" for change in changes)
    answer = (
        f"{count(len(changes), 'change')}, {f'{late:,}' if late else 'none'} after trials began"
    )
    answer = answer if changes else "No amendment or deviation"
    # Imported trials begin in the log only when they are imported, however long ago they ran.
    undated = any(
        stage.analysis.amendments or stage.analysis.deviations
        for stage in filter(_is_imported, view.stages.values())
    )
    if undated and not late:
        answer = f"{count(len(changes), 'change')}; imported results may have been known"
    yield "Did the plan change?", answer, bool(late) or undated, links.table("changes")

    results = [result for analysis in analyses for result in analysis.hypotheses]
    yield "Were the tests frozen first?", *_frozen_first(results), links.table("hypotheses")

    # Anyone with the key can resolve a flag, so a resolved one is still an objection to read.
    answer = count(flagged, "open flag") if flagged else "No open flag"
    answer += f"; {resolved:,} resolved" * bool(resolved)
    url = "/flags?kind=resolved" if resolved and not flagged else "/flags"
    yield "Has anyone objected?", answer, bool(flagged + resolved), url


def _frozen_first(results: Sequence[HypothesisResult]) -> tuple[str, bool]:
    if not results:
        return "None is stated, so nothing is tested", True
    imported = sum(result.evidence == "imported" for result in results)
    if imported == len(results):
        return "Not established: the results are imported", True
    confirmatory = sum(result.confirmatory for result in results)
    others = {
        "on imported results": imported,
        "since replaced": sum(result.superseded for result in results),
        "incomplete": sum(result.decision == "incomplete" for result in results),
    }
    answer = f"{confirmatory:,} of {len(results):,} confirmatory"
    answer += "".join(f"; {amount:,} {words}" for words, amount in others.items() if amount)
    return answer, confirmatory < len(results) or any(others.values())
