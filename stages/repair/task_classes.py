"""The class of a task (S, E, B or C), worked out from its verdicts."""

from ledger.stages.repair.gates import Verdicts, is_correct
from ledger.stages.repair.task import VisibleTask

EVIDENCE = {
    "C": "the stale procedure is still correct on the new runtime",
    "B": "no procedure in the space is correct",
    "E": "the stale procedure exits with an error on a hidden input",
    "S": "the stale procedure fails hidden inputs without an error",
}


def observed_class(task: VisibleTask, verdicts: Verdicts) -> str:
    if is_correct(task.stale, verdicts):
        return "C"
    if not any(is_correct(procedure, verdicts) for procedure in task.space()):
        return "B"
    return "S" if verdicts(task.stale, "hidden").passes(frozenset({"exit"})) else "E"
