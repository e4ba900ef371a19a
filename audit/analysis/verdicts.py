"""A stage's verdicts: each decision, whether it is confirmatory, and its caveats."""

from msgspec.structs import replace

from ledger.audit.analysis.doubts import doubts
from ledger.audit.analysis.hypothesis_caveats import hypothesis_caveats
from ledger.audit.analysis.item_history import ItemHistory
from ledger.audit.analysis.replication import attempts
from ledger.audit.verdicts.decisions import decide
from ledger.audit.verdicts.reported import reported_hypotheses
from ledger.audit.verdicts.results import Caveat, HypothesisResult
from ledger.stages.events.history import History, Stage


def verdicts(history: History, stage: Stage, shared: list[Caveat]) -> list[HypothesisResult]:
    """Return the verdict of each reported hypothesis. `shared` has the stage's own caveats."""
    seen, planned = ItemHistory(history), reported_hypotheses(history, stage)
    decided, found = [claim.at_end() for claim in planned], []
    for whole, claim, result in zip(planned, decided, decide(decided), strict=True):
        reasons, disclosed = doubts(seen, whole)
        verdict = replace(
            result,
            confirmatory=not reasons,
            not_confirmatory_because=reasons,
            attempts=attempts(seen, whole),
        )
        own = hypothesis_caveats(seen, claim, verdict, disclosed)
        found.append(replace(verdict, caveat_details=[*own, *shared]))
    return found
