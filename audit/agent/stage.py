"""The tables, figures and caveats of an agent stage."""

from collections.abc import Callable

from ledger.audit.agent.runs import ClassifiedRun, disputes, runs_of
from ledger.audit.agent.summary import ModeSummary
from ledger.audit.analysis.provenance import of_trials
from ledger.audit.figures import Bars
from ledger.audit.tables import Table, TrialSelection, count
from ledger.stages.agent.modes import JUDGED
from ledger.stages.agent.policies import POLICIES
from ledger.stages.design.schema import MODEL
from ledger.stages.events.history import History, Stage


def tables(history: History, stage: Stage) -> list[Table]:
    runs = list(runs_of(stage))
    trials: dict[int | None, str] = {outcome.seq: name for name, outcome in stage.outcomes.items()}

    def select(wanted: Callable[[ClassifiedRun], object]) -> list[TrialSelection]:
        return of_trials(stage, (trials[run.event] for run in runs if wanted(run)))

    return ModeSummary(runs, select).tables(disputes(history, stage))


def figures(history: History, stage: Stage) -> list[Bars]:
    return ModeSummary(runs_of(stage)).figures()


def caveats(history: History, stage: Stage) -> list[str]:
    design, found = stage.frozen.design, []
    if scripted := [str(agent) for agent in design.factors[MODEL] if agent in POLICIES]:
        found.append(f"Scripted, and so no evidence about any model: {', '.join(scripted)}.")
    for judge in design.protocol.helpers():
        found.append(f"{', '.join(JUDGED)} are the judgements of the model {judge}.")
    if by_mode := disputes(history, stage):
        found.append(f"Disputed, and still counted: {count(by_mode.total(), 'hit')}.")
    return found
