"""How a repair stage is verified and shown."""

from ledger.audit.repair.caveats import caveats
from ledger.audit.repair.recheck import recheck
from ledger.audit.repair.tables import figures, tables
from ledger.audit.verify.auditor import Auditor


class RepairAuditor(Auditor):
    recheck = staticmethod(recheck)
    tables = staticmethod(tables)
    figures = staticmethod(figures)
    caveats = staticmethod(caveats)
