"""The author's own code gave the outcomes, and verification never runs it."""

from collections import Counter

from ledger.audit.verify.auditor import Auditor
from ledger.audit.verify.checklist import Recheck
from ledger.stages.events.history import History, Stage


class PythonAuditor(Auditor):
    @staticmethod
    def recheck(history: History, stage: Stage) -> Recheck:
        what = "outcomes come from the author's own code; only `ledger replay` can check them"
        return Recheck(unchecked=Counter({what: len(stage.outcomes)}))
