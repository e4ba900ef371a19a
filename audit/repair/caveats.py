"""The caveats about a repair stage's tasks."""

from ledger import UnreadableError
from ledger.audit.repair.results import Results
from ledger.audit.tables import count
from ledger.stages.events.history import History, Stage
from ledger.stages.repair.evaluator import settings_of
from ledger.stages.repair.task_classes import observed_class


def caveats(history: History, stage: Stage) -> list[str]:
    frozen, settings = stage.frozen, settings_of(stage.frozen)
    try:
        authors = [frozen.fields(item)["task"]["written_by"] for item in frozen.roster]
    except UnreadableError:
        return []
    found = []
    if by_model := authors.count("model"):
        found.append(f"Model-written tasks: {by_model:,} of {count(len(authors), 'task')}.")
    # A freeze does not run the task checks, and a class is a claim about the task's own menu.
    whole_space = settings.role == "gates" and "repairer" not in frozen.design.factors
    if whole_space and settings.menu == "base":
        found += [
            f"{results.item.id} is reported as class {results.task.kind}, but acts as {observed}."
            for results in Results.of(history, stage, frozen).tasks
            if (observed := observed_class(results.task, results.verdict)) != results.task.kind
        ]
    return found
