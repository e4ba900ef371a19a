"""How an agent stage is verified and shown."""

from ledger.audit.agent.recheck import recheck
from ledger.audit.agent.stage import caveats, figures, tables
from ledger.audit.verify.auditor import Auditor


class AgentAuditor(Auditor):
    recheck = staticmethod(recheck)
    tables = staticmethod(tables)
    figures = staticmethod(figures)
    caveats = staticmethod(caveats)
