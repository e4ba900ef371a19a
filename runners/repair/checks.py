"""Task checks: whether a task is what it claims to be, on the real runtimes."""

from collections.abc import Iterator

from ledger.stages.repair.contract import show
from ledger.stages.repair.evaluator import TaskEvaluator
from ledger.stages.repair.gates import CONTRACT, Gate, is_correct, observed_class
from ledger.stages.repair.task import Group
from ledger.stages.repair.verdicts import judge

_GROUPS: tuple[Group, ...] = ("typical", "edge", "hidden")
_EVIDENCE = {
    "C": "the stale procedure is still correct on the new runtime",
    "B": "no procedure in the space is correct",
    "E": "the stale procedure exits with an error on a hidden input",
    "S": "the stale procedure fails hidden inputs without an error",
}


def problems_of(evaluator: TaskEvaluator, again: TaskEvaluator) -> list[str]:
    """Return a task's problems. `again` is the task in another repeat: no execution is shared."""
    return list(_on_the_old_runtime(evaluator, again)) or list(_on_the_new_runtime(evaluator))


def _on_the_old_runtime(evaluator: TaskEvaluator, again: TaskEvaluator) -> Iterator[str]:
    task = evaluator.task
    for group in _GROUPS:
        first, second = (each.observe(task.old, task.stale, group) for each in (evaluator, again))
        for input, legacy, repeated in zip(evaluator.inputs(group), first, second, strict=True):
            subject = f"on {task.old} and the {group} input {show(input)}, the stale procedure"
            if legacy != repeated:
                yield f"{subject} is not deterministic"
            if reasons := judge(task, input, legacy, legacy):
                yield f"{subject} does not meet the requirement: {next(iter(reasons.values()))}"


def _on_the_new_runtime(evaluator: TaskEvaluator) -> Iterator[str]:
    task = evaluator.task
    correct = sum(is_correct(procedure, evaluator.verdict) for procedure in task.space())
    if correct == task.size:
        yield "every procedure is correct; the space needs a wrong one"
    if (observed := observed_class(task, evaluator.verdict)) != task.kind:
        yield f"it claims class {task.kind}, but {_EVIDENCE[observed]}, which is class {observed}"
    elif task.kind != "C" and evaluator.verdict(task.stale, "edge").passes(CONTRACT):
        yield f"the stale procedure passes the edge input on {task.new}; it must fail it"
    elif task.kind == "C" and not Gate("E").releases(task.stale, evaluator.verdict):
        yield f"it is a control, but the stale procedure fails a visible input on {task.new}"
