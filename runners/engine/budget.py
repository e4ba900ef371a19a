"""Spending a budget on whole items, so that the arms are still paired when it runs out."""

from collections.abc import Callable, Iterator, Sequence

from ledger.runners.engine.journal import StopError
from ledger.stages.design.frozen import Trial
from ledger.stages.design.identity import address
from ledger.stages.events.stage import Stage


def waves(trials: Sequence[Trial], stage_now: Callable[[], Stage]) -> Iterator[list[Trial]]:
    """Yield the trials in waves, each of which must end before the next is asked for.

    A wave takes at most half of what the budget is thought to cover, and at most doubles what has
    run, since that is all there is to estimate from. Raises StopError if no whole item fits.
    """
    stage = stage_now()
    budget, plan = stage.frozen.design.budget, stage.frozen.trials
    if budget.calls is None and budget.tokens is None:
        yield list(trials)
        return
    by_item: dict[str, list[Trial]] = {}
    for trial in trials:
        by_item.setdefault(trial.item.id, []).append(trial)
    begun = {plan[name].item.id for name in stage.starts if name in plan}
    order = sorted(
        by_item, key=lambda item: (item not in begun, address([stage.frozen.design.seed, item]))
    )
    done = 0
    while done < len(order):
        stage = stage_now()
        if order[done] not in begun and stage.is_out_of_budget:
            raise StopError(f"{_why(stage)}; `ledger amend` can change the budget")
        cost = max(1.0, stage.calls.replied / max(1, len(stage.outcomes)))
        most = min(len(stage.outcomes), stage.calls.left(budget) / cost / 2)
        wave: list[Trial] = []
        while done < len(order) and (not wave or len(wave) + len(by_item[order[done]]) <= most):
            wave += by_item[order[done]]
            done += 1
        yield wave


def _why(stage: Stage) -> str:
    budget = stage.frozen.design.budget
    limits = {"calls": budget.calls, "tokens": budget.tokens}
    amount = " and ".join(
        f"{limit:,} {unit}" for unit, limit in limits.items() if limit is not None
    )
    nearly = f"the frozen budget of {amount} is spent, but for too little to finish another item"
    return stage.calls.why_not(budget) or nearly
