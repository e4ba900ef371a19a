"""The first page: whether the log verifies, and what a reader should weigh."""

from ledger.api.web.site.context import SQL, Download, Page, PageContext
from ledger.api.web.site.pages.flags import tally
from ledger.api.web.views import StageView
from ledger.stages.agent.policies import POLICIES


def overview(context: PageContext) -> Page:
    verification = context.snapshot.verification
    if not verification.ok:
        present = {p.seq for p in verification.problems if context.row(SQL["event"], seq=p.seq)}
        return Page("withheld.html", verification=verification, present=present)
    stages = context.view.stages
    # What bears on the whole log comes before what bears on one stage.
    unestablished = sorted(
        verification.not_established, key=lambda line: line.partition(": ")[0] in stages
    )
    analyses = [stage.analysis for stage in stages.values()]
    return Page(
        "overview.html",
        verification=verification,
        unestablished=unestablished,
        analyses=analyses,
        imported=[analysis for analysis in analyses if analysis.protocol == "external"],
        scripted=sum(map(_scripted_trials, stages.values())),
        counts=tally(context),
        flags=context.rows(SQL["open_flags"], stage=None),
        inapplicable=[key for (key,) in context.rows(SQL["inapplicable_questions"])],
    )


def revision(context: PageContext) -> Download:
    return Download(context.snapshot.revision.encode())


def checkpoint(context: PageContext) -> Download:
    return Download(context.log.checkpoint.note.encode(), name="checkpoint.txt")


def _scripted_trials(stage: StageView) -> int:
    """Count the trials in which a script stands in for a model."""
    if stage.analysis.protocol == "repair":
        return sum(c.planned for c in stage.analysis.conditions if "repairer" in c.condition)
    models = stage.modes.groups["model"] if stage.modes else {}
    return sum(counts.runs for name, counts in models.items() if name in POLICIES)
