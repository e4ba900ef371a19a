"""Every planned trial, accounted for exactly once."""

from collections import Counter
from collections.abc import Iterable
from typing import Literal

from msgspec import Struct, field

from ledger.audit.tables import TrialSelection
from ledger.stages.design.frozen import Trial
from ledger.stages.design.schema import Condition, describe
from ledger.stages.events.history import Stage

Status = Literal["completed", "failed", "missing"]


class Account(Struct, frozen=True):
    planned: int
    completed: int
    failed: int
    missing: int
    restarted: int  # trials that were started more than once
    causes: dict[str, int]  # of the failures


class ConditionAccount(Account, frozen=True):
    condition: Condition


class StageAccount(Account, frozen=True):
    superseded: int  # finished under an earlier version, and no longer in the plan


class ModelUse(Struct, frozen=True):
    model: str
    answered_by: list[str]  # as the server named it
    requests: int
    retries: int
    replies: dict[str, int]  # by how they finished
    errors: dict[str, int]  # by cause
    in_flight: int  # sent and never answered, as after a kill
    input_tokens: int | None  # None where a server did not report them
    output_tokens: int | None
    # The trials that sent a request, superseded ones too: they were paid for.
    provenance: list[TrialSelection] = field(name="behind")


def status_of(stage: Stage, trial: str) -> Status:
    return stage.outcomes[trial].record.status if trial in stage.outcomes else "missing"


def account(stage: Stage) -> StageAccount:
    plan = stage.frozen.trials
    return StageAccount(*_tally(stage, plan.values()), len(stage.outcomes.keys() - plan.keys()))


def by_condition(stage: Stage) -> list[list[Trial]]:
    frozen = stage.frozen
    names = {id(condition): describe(condition) for condition in frozen.conditions}
    groups: dict[str, list[Trial]] = {name: [] for name in names.values()}
    for trial in frozen.trials.values():
        groups[names[id(trial.condition)]].append(trial)
    return list(groups.values())


def accounts_by_condition(stage: Stage) -> list[ConditionAccount]:
    return [ConditionAccount(*_tally(stage, ts), ts[0].condition) for ts in by_condition(stage)]


def _tally(stage: Stage, trials: Iterable[Trial]) -> tuple[int, int, int, int, int, dict[str, int]]:
    names = [trial.id for trial in trials]
    ended = [outcome.record for outcome in map(stage.outcomes.get, names) if outcome]
    restarted = sum(len(stage.starts.get(name, ())) > 1 for name in names)
    causes = Counter(record.cause or "unknown" for record in ended if record.status == "failed")
    counts = len(ended) - causes.total(), causes.total(), len(names) - len(ended)
    return len(names), *counts, restarted, dict(sorted(causes.items()))
