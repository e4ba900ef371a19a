"""The tables and figures of a repair stage."""

from audit.figures import Figure
from audit.repair import scripted, spaces
from audit.repair.results import Results, with_earlier_menus
from audit.tables import Table
from ledger import UnreadableError
from stages.history import History, Stage
from stages.repair.bench import settings_of


def tables(history: History, stage: Stage) -> list[Table]:
    try:
        if settings_of(stage.frozen).role != "gates":
            return []
        if "repairer" in stage.frozen.design.factors:
            return scripted.tables(Results.of(history, stage, stage.frozen))
        return spaces.tables(with_earlier_menus(history, stage))
    except UnreadableError:  # the items were redacted
        return []


def figures(history: History, stage: Stage) -> list[Figure]:
    try:
        return spaces.figures(with_earlier_menus(history, stage))
    except UnreadableError:
        return []
