"""A stage's verdicts: each decision, whether it is confirmatory, and its caveats."""

from msgspec.structs import replace

from ledger.audit.confirmatory.doubts import doubts
from ledger.audit.confirmatory.hypothesis_caveats import hypothesis_caveats
from ledger.audit.confirmatory.item_history import ItemHistory, decided_in, stated_in
from ledger.audit.confirmatory.replication import attempts
from ledger.audit.verdicts.results import Caveat, HypothesisResult
from ledger.stages.events.history import History
from ledger.stages.events.stage import Stage


def verdicts(history: History, stage: Stage, shared: list[Caveat]) -> list[HypothesisResult]:
    """Return the verdict of each reported hypothesis. `shared` has the stage's own caveats."""
    seen, found = ItemHistory(history), []
    for claim, result in zip(
        stated_in(seen, stage.name), decided_in(seen, stage.name), strict=True
    ):
        reasons, disclosed = doubts(seen, claim)
        verdict = replace(
            result,
            confirmatory=not reasons,
            not_confirmatory_because=reasons,
            attempts=attempts(seen, claim),
        )
        own = hypothesis_caveats(seen, claim.at_end(), verdict, disclosed)
        found.append(replace(verdict, caveat_details=[*own, *shared]))
    return found
