"""The tables and figures of a repair stage."""

from ledger import UnreadableError
from ledger.audit.figures import Figure
from ledger.audit.repair import (
    admission,
    contract_audit,
    model_repairs,
    offline,
    scripted,
    sensitivity,
    whole_space,
)
from ledger.audit.repair.results import Results, built_on, with_baselines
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
            return model_repairs.figures(Results.of(history, stage, stage.frozen))
        return whole_space.figures(with_baselines(history, stage))
    except UnreadableError:
        return []


def _of_role(history: History, stage: Stage, results: Results) -> list[Table]:
    match settings_of(stage.frozen).role:
        case "audit":
            return contract_audit.tables(results)
        case "probe":
            return [model_repairs.probe_table(results)]
        case "repair":
            return model_repairs.tables(results) + _with_earlier_stages(history, stage, results)
    if "repairer" in stage.frozen.design.factors:
        return scripted.tables(results)
    return whole_space.tables(with_baselines(history, stage))


def _with_earlier_stages(history: History, stage: Stage, results: Results) -> list[Table]:
    gates, audits = built_on(history, stage, "gates"), built_on(history, stage, "audit")
    try:
        applied = offline.tables(results, gates)
        return applied + sensitivity.tables(results, audits, sealed=stage.sealed)
    except UnreadableError:  # their items were redacted, which leaves this stage's own tables
        return []
