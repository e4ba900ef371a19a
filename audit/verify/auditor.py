"""What the audit knows of each protocol."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ledger.audit.agent import recheck as agent_recheck
from ledger.audit.agent import stage as agent_stage
from ledger.audit.figures import Figure
from ledger.audit.prompt import recheck as prompt_recheck
from ledger.audit.repair import caveats as repair_caveats
from ledger.audit.repair import recheck as repair_recheck
from ledger.audit.repair import tables as repair_tables
from ledger.audit.tables import Table
from ledger.audit.verify.checklist import Recheck
from ledger.stages.events.history import History, Stage


def _user_code(history: History, stage: Stage) -> Recheck:
    what = "outcomes come from the author's own code; only `ledger replay` can check them"
    return Recheck(unchecked=Counter({what: len(stage.outcomes)}))


def _imported(history: History, stage: Stage) -> Recheck:
    what = "outcomes were imported; nothing shows how or when they were produced"
    return Recheck(unchecked=Counter({what: len(stage.outcomes)}))


@dataclass(frozen=True)
class Auditor:
    recheck: Callable[[History, Stage], Recheck]
    # Its own tables, which stand in for the general table of means.
    tables: Callable[[History, Stage], list[Table]] | None = None
    # Its own figures, which reports show after those tables.
    figures: Callable[[History, Stage], Sequence[Figure]] | None = None
    # What its recorded results oblige it to say.
    caveats: Callable[[History, Stage], list[str]] = lambda history, stage: []


_AUDITORS = {
    "python": Auditor(_user_code),
    "prompt": Auditor(prompt_recheck.recheck),
    "external": Auditor(_imported),
    "repair": Auditor(
        repair_recheck.recheck, repair_tables.tables, repair_tables.figures, repair_caveats.caveats
    ),
    "agent": Auditor(
        agent_recheck.recheck, agent_stage.tables, agent_stage.figures, agent_stage.caveats
    ),
}


def auditor_of(stage: Stage) -> Auditor:
    return _AUDITORS[stage.frozen.design.protocol.kind]
