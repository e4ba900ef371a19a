"""How an agent stage is verified and shown."""

from collections.abc import Iterable

from ledger.audit.agent.recheck import recheck
from ledger.audit.agent.runs import ClassifiedRun, disputes, runs_of
from ledger.audit.agent.summary import ModeSummary
from ledger.audit.analysis.provenance import of_trials
from ledger.audit.figures import Bars
from ledger.audit.tables import Table, TrialSelection, count
from ledger.audit.verify.auditor import Auditor
from ledger.stages.agent.modes import JUDGED
from ledger.stages.agent.policies import POLICIES
from ledger.stages.design.schema import MODEL
from ledger.stages.events.history import History, Stage


class AgentAuditor(Auditor):
    recheck = staticmethod(recheck)

    @staticmethod
    def tables(history: History, stage: Stage) -> list[Table]:
        trials: dict[int | None, str] = {event.seq: name for name, event in stage.outcomes.items()}

        def select(runs: Iterable[ClassifiedRun]) -> list[TrialSelection]:
            return of_trials(stage, (trials[run.event] for run in runs))

        return ModeSummary(runs_of(stage), select).tables(disputes(history, stage))

    @staticmethod
    def figures(history: History, stage: Stage) -> list[Bars]:
        return ModeSummary(runs_of(stage)).figures()

    @staticmethod
    def caveats(history: History, stage: Stage) -> list[str]:
        design, found = stage.frozen.design, []
        if scripted := [str(agent) for agent in design.factors[MODEL] if agent in POLICIES]:
            found.append(f"Scripted, and so no evidence about any model: {', '.join(scripted)}.")
        for judge in design.protocol.helpers():
            found.append(f"{', '.join(JUDGED)} are the judgements of the model {judge}.")
        if by_mode := disputes(history, stage):
            found.append(f"Disputed, and still counted: {count(by_mode.total(), 'hit')}.")
        return found
