"""The dry run of a protocol whose items are tasks."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from ledger.runners.engine.runner import Runner
from ledger.runners.threads import in_threads

T = TypeVar("T")


def check_each(runner: Runner, tasks: Sequence[T], check: Callable[[T], list[str]]) -> list[str]:
    """Return the problems of all tasks, in an order that does not depend on the threads."""
    found = []
    with runner.options.progress.task("Checking tasks", len(tasks)) as step:
        for problems in in_threads(check, tasks, runner.workers):
            found += problems
            step()
    return sorted(found)
