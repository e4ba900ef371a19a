"""The tables and figures of a repair stage."""

from ledger import UnreadableError
from ledger.audit.figures import Figure
from ledger.audit.repair import (
    admission,
    contracts,
    offline,
    probe,
    repairs,
    scripted,
    sensitivity,
    spaces,
)
from ledger.audit.repair.results import Results, built_on, with_earlier_menus
from ledger.audit.tables import Table
from ledger.stages.events.history import History, Stage
from ledger.stages.repair.evaluator import settings_of


def tables(history: History, stage: Stage) -> list[Table]:
    try:
        results = Results.of(history, stage, stage.frozen)
        return admission.tables(history, stage, results) + _of_role(history, stage, results)
    except UnreadableError:  # the items were redacted
        return []


def figures(history: History, stage: Stage) -> list[Figure]:
    try:
        if settings_of(stage.frozen).role == "repair":
            return repairs.figures(Results.of(history, stage, stage.frozen))
        return spaces.figures(with_earlier_menus(history, stage))
    except UnreadableError:
        return []


def _of_role(history: History, stage: Stage, results: Results) -> list[Table]:
    match settings_of(stage.frozen).role:
        case "audit":
            return contracts.tables(results)
        case "probe":
            return probe.tables(results)
        case "repair":
            return repairs.tables(results) + _with_earlier_stages(history, stage, results)
    if "repairer" in stage.frozen.design.factors:
        return scripted.tables(results)
    return spaces.tables(with_earlier_menus(history, stage))


def _with_earlier_stages(history: History, stage: Stage, results: Results) -> list[Table]:
    gates, audits = built_on(history, stage, "gates"), built_on(history, stage, "audit")
    try:
        return [
            *offline.tables(results, gates),
            *sensitivity.tables(results, audits, sealed=stage.sealed),
        ]
    except UnreadableError:  # their items were redacted, which leaves this stage's own tables
        return []
