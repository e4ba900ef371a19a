"""What a log has of the items of a freeze, in whichever stage and under whichever ids."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property, wraps
from typing import Concatenate, ParamSpec, TypeVar, cast

from ledger.audit.confirmatory.same_items import ItemIndex
from ledger.audit.verdicts.decisions import decide
from ledger.audit.verdicts.reported import FrozenHypothesis, reported_hypotheses
from ledger.audit.verdicts.results import HypothesisResult
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.items import Where
from ledger.stages.design.schema import Condition
from ledger.stages.events.history import History
from ledger.stages.events.records import TrialFinished
from ledger.stages.events.stage import Logged, Stage, Version

P = ParamSpec("P")
T = TypeVar("T")
Outcome = Logged[TrialFinished]
Outcomes = Mapping[str, list[Outcome]]  # of one condition, by item


class ItemHistory:
    """A log, with the answers that have been worked out from it. Hypotheses share most of them."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.answers: dict[Hashable, object] = {}


def remembered(
    question: Callable[Concatenate[ItemHistory, P], T],
) -> Callable[Concatenate[ItemHistory, P], T]:
    """Cache a function's results for as long as its first argument lives."""

    @wraps(question)
    def ask(seen: ItemHistory, /, *args: P.args, **kwargs: P.kwargs) -> T:
        if (key := (question, *args, *kwargs.items())) not in seen.answers:
            seen.answers[key] = question(seen, *args, **kwargs)
        return cast(T, seen.answers[key])

    return ask


@dataclass(frozen=True, eq=False)
class VersionResults:
    """The results of one version of a stage, with its items named as some freeze names them."""

    stage: Stage
    version: Version
    names: Mapping[str, str]  # that freeze's id for each item that it also has
    first_seen: Mapping[str, int]  # the event of each item's first outcome, by that id
    elsewhere: int  # the event of the first outcome on an item that the freeze lacks

    @cached_property
    def conditions(self) -> list[tuple[Condition, Outcomes]]:
        """Each condition, with its outcomes on the items that the freeze has."""
        frozen = self.version.frozen
        found = {id(c): (c, defaultdict[str, list[Outcome]](list)) for c in frozen.conditions}
        for name, trial in frozen.trials.items():
            if trial.item.id in self.names and (outcome := self.stage.outcomes.get(name)):
                found[id(trial.condition)][1][self.names[trial.item.id]].append(outcome)
        return [(condition, dict(outcomes)) for condition, outcomes in found.values()]


@remembered
def stated_in(seen: ItemHistory, stage: str) -> list[FrozenHypothesis]:
    return reported_hypotheses(seen.history, seen.history.stages[stage])


@remembered
def decided_in(seen: ItemHistory, stage: str) -> list[HypothesisResult]:
    return decide([claim.at_end() for claim in stated_in(seen, stage)])


@remembered
def index_of(seen: ItemHistory, frozen: FrozenDesign) -> ItemIndex:
    return ItemIndex(frozen)


@remembered
def counterparts(seen: ItemHistory, frozen: FrozenDesign, other: FrozenDesign) -> Mapping[str, str]:
    """Return the id in `frozen` of each item of `other` that it also has."""
    if other is frozen:
        return {item: item for item in frozen.clusters}
    same = index_of(seen, frozen).counterparts(index_of(seen, other))
    if other.stage in frozen.manifest.baselines:  # which is paired by id, whatever the contents
        return {**same, **{item: item for item in frozen.clusters if item in other.clusters}}
    return same


@remembered
def is_regrouped(seen: ItemHistory, frozen: FrozenDesign, other: FrozenDesign) -> bool:
    """Return whether two freezes group the items that they share into different clusters."""
    names = counterparts(seen, frozen, other)
    pairs = {(frozen.clusters[mine], other.clusters[theirs]) for theirs, mine in names.items()}
    return any(len(set(clusters)) < len(pairs) for clusters in zip(*pairs, strict=True))


@remembered
def results_on(seen: ItemHistory, frozen: FrozenDesign) -> list[VersionResults]:
    """Return the results of every version of every stage, as they bear on these items."""
    found = []
    for stage in seen.history.stages.values():
        for version in stage.versions:
            names, trials = counterparts(seen, frozen, version.frozen), version.frozen.trials
            first_seen, elsewhere = dict[str, int](), seen.history.log.size
            for name, outcome in stage.outcomes.items():  # in the log's order
                if (trial := trials.get(name)) and trial.item.id in names:
                    first_seen.setdefault(names[trial.item.id], outcome.seq)
                elif trial:
                    elsewhere = min(elsewhere, outcome.seq)
            found.append(VersionResults(stage, version, names, first_seen, elsewhere))
    return found


def items_of(frozen: FrozenDesign, where: Where) -> frozenset[str]:
    """Return the items that a filter keeps, and that no exclusion leaves out."""
    excluded = [rule.where for rule in frozen.design.analysis.exclude if rule.unless is None]
    return frozen.matching(where).difference(*(frozen.matching(one) for one in excluded))
