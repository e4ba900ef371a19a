"""What a stage that may stop early finds at a look."""

from ledger.audit.verdicts.decisions import decide
from ledger.audit.verdicts.reported import reported_hypotheses
from ledger.stages.design.looks import LAST_LOOK, units_at
from ledger.stages.events.history import History
from ledger.stages.events.records import StageLooked
from ledger.stages.events.stage import Stage


def due_look(history: History, stage: Stage) -> StageLooked | None:
    """Return the stage's next look, or None if it has none or trials before it remain.

    The stage stops if all of its confirmatory hypotheses are supported, unless that would pass
    over trials that have already started.
    """
    if (number := stage.next_look) is None or stage.due():
        return None
    reported = [claim.at_look(number) for claim in reported_hypotheses(history, stage)]
    at_stake = [
        result
        for claim, result in zip(reported, decide(reported), strict=True)
        if not claim.late and claim.frozen.design.family(result.family).confirmatory
    ]
    supported = [result.id for result in at_stake if result.decision == "supported"]
    can_stop = number < LAST_LOOK and stage.beyond(number).isdisjoint(stage.starts)
    units = units_at(stage.frozen, stage.first_freeze, number)
    stop = can_stop and 0 < len(supported) == len(at_stake)
    return StageLooked(stage.name, number, len(units), supported, stop)
