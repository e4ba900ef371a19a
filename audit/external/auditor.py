"""Another harness gave the outcomes, so nothing can be recomputed."""

from collections import Counter

from ledger.audit.verify.auditor import Auditor
from ledger.audit.verify.checklist import Recheck
from ledger.stages.events.history import History, Stage


class ExternalAuditor(Auditor):
    @staticmethod
    def recheck(history: History, stage: Stage) -> Recheck:
        what = "outcomes were imported; nothing shows how or when they were produced"
        return Recheck(unchecked=Counter({what: len(stage.outcomes)}))
