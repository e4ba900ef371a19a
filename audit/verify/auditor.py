"""What every protocol tells verification and analysis. `stages.registry` lists the protocols."""

from collections.abc import Sequence

from ledger.audit.figures import Figure
from ledger.audit.tables import Table
from ledger.audit.verify.checklist import Recheck
from ledger.stages import registry
from ledger.stages.events.history import History, Stage


class Auditor:
    @staticmethod
    def recheck(history: History, stage: Stage) -> Recheck:
        """Recompute the stage's outcomes from what was recorded, as far as that can be done."""
        raise NotImplementedError

    @staticmethod
    def tables(history: History, stage: Stage) -> list[Table] | None:
        """Return the protocol's own tables, or None to show the general table of means."""
        return None

    @staticmethod
    def figures(history: History, stage: Stage) -> Sequence[Figure]:
        """Return the protocol's own figures, which reports show after its tables."""
        return []

    @staticmethod
    def caveats(history: History, stage: Stage) -> list[str]:
        """Return what a reader must know, given the recorded results."""
        return []


def auditor_of(stage: Stage) -> type[Auditor]:
    return registry.implementation(stage.frozen.design.protocol.kind, Auditor)
