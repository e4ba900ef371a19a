"""What verification can say of an analysis script's run, without running it."""

from collections.abc import Collection, Iterator

from ledger.stages.events.script import MOST_FIGURES, ScriptFinished, figure_role
from ledger.stages.events.stage import Stage


def script_faults(stage: Stage, record: ScriptFinished, roles: Collection[str]) -> Iterator[str]:
    """Yield the rules that the event breaks. `roles` are the names of its blobs."""
    if stage.frozen.design.analysis.script is None:
        yield "it records an analysis script, and the frozen design has none"
    elif earlier := stage.script_run:
        yield f"this version's analysis script had already run, at event {earlier.seq}"
    elif stage.remaining():
        yield "it records the analysis script while trials remain"
    carried = set(roles) - {"output"}
    figures = map(figure_role, range(1, min(len(carried) - 2, MOST_FIGURES) + 1))
    if carried != ({"error"} if record.cause else {"result", "details", *figures}):
        yield "its blobs do not fit the way that the analysis script ended"


def script_disclosures(stage: Stage) -> Iterator[str]:
    if stage.scripts:
        yield (
            f"{stage.name}: that its analysis script gives what was recorded. "
            f"`ledger replay {stage.name}` runs it again."
        )
    if stage.outcomes and stage.is_script_due:
        yield f"{stage.name}: what its analysis script gives. It is due, and has not been run."
