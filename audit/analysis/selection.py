"""Whether a hypothesis's items were chosen after their results had been seen.

The items that it shares with earlier results must be none of them, all of them, or a set that
some freeze named before any of its results. Anything else could be the lucky ones.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from ledger.audit.analysis.same_items import ItemIndex
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import STAGE, Hypothesis
from ledger.stages.design.items import matches
from ledger.stages.design.schema import in_arm
from ledger.stages.events.history import History, Stage, Version


@dataclass(frozen=True)
class EarlierResults:
    """The items on which one version of a stage has results, named as another freeze names them."""

    stage: Stage
    version: Version
    names: Mapping[str, str]  # the other freeze's id for each item that it also has
    first_seen: Mapping[str, int]  # the event of each item's first outcome, by that id
    elsewhere: int  # the event of the first outcome on an item that the other freeze lacks


class ItemHistory:
    """Answers what a log had seen of a design's items. It remembers its work on that log."""

    def __init__(self, history: History) -> None:
        self.history = history
        self.index = cache(ItemIndex)
        self.results_on = cache(self._results_on)

    def used_before(self, frozen: FrozenDesign, items: set[str], seq: int) -> dict[str, int]:
        """Return how many of `items` each other stage had results for, before event `seq`."""
        used: dict[str, set[str]] = {}
        for earlier in self.results_on(frozen):
            if earlier.stage.name != frozen.stage:
                seen = (item for item, first in earlier.first_seen.items() if first < seq)
                used.setdefault(earlier.stage.name, set()).update(items.intersection(seen))
        return {stage: len(shared) for stage, shared in used.items() if shared}

    def chosen_from(self, frozen: FrozenDesign, hypothesis: Hypothesis, seq: int) -> list[str]:
        """Return the stages whose results, before event `seq`, could have chosen its items."""
        pool = [e for e in self.results_on(frozen) if _is_alike(frozen, hypothesis, e.version)]
        first_seen: dict[str, int] = {}
        for earlier in pool:
            for item, first in earlier.first_seen.items():
                if first < first_seen.get(item, seq):
                    first_seen[item] = first
        items = items_of(frozen, hypothesis)
        if self._splits_as_before(frozen, hypothesis, pool):
            others = {c: v for c, v in hypothesis.where.items() if c != hypothesis.for_each}
            items = items_of(frozen, hypothesis.model_copy(update={"where": others}))
        shared = items & first_seen.keys()
        if not shared or (shared == first_seen.keys() and all(e.elsewhere >= seq for e in pool)):
            return []
        if self._was_fixed(frozen, shared, first_seen, min(map(first_seen.__getitem__, shared))):
            return []
        return list(dict.fromkeys(e.stage.name for e in pool if shared & e.first_seen.keys()))

    def _was_fixed(
        self, frozen: FrozenDesign, shared: set[str], seen: Mapping[str, int], seq: int
    ) -> bool:
        """Return whether a freeze before event `seq` named these items, and no other seen one."""
        for earlier in self.results_on(frozen):
            names, other = earlier.names, earlier.version.frozen
            for named in _named_sets(other) if earlier.version.seq < seq else ():
                here = {names[item] for item in named if item in names}
                # Without the ones that are left out here, it would be a part of that set.
                left_out = len(here) < len(named) and earlier.elsewhere < self.history.log.size
                if not left_out and here & seen.keys() == shared:
                    return True
        return False

    def _splits_as_before(
        self, frozen: FrozenDesign, hypothesis: Hypothesis, pool: list[EarlierResults]
    ) -> bool:
        """Return whether it is made for each value of a column that is older than the results."""
        if (column := hypothesis.for_each) is None:
            return False
        now = {item.id: item.labels[column] for item in frozen.roster}
        return all(
            now[earlier.names[item]] == label
            for earlier in pool
            for item, label in self.index(earlier.version.frozen).labels(column).items()
            if earlier.names.get(item) in earlier.first_seen
        )

    def _results_on(self, frozen: FrozenDesign) -> list[EarlierResults]:
        found, size = [], self.history.log.size
        for stage in self.history.stages.values():
            for version in stage.versions:
                plan, first_seen, elsewhere = version.frozen, dict[str, int](), size
                same = plan is frozen
                names = (
                    {i: i for i in plan.clusters}
                    if same
                    else self.index(frozen).counterparts(self.index(plan))
                )
                for name, outcome in stage.outcomes.items():
                    if (trial := plan.trials.get(name)) is None:
                        continue
                    if trial.item.id in names:
                        first_seen.setdefault(names[trial.item.id], outcome.seq)
                    else:
                        elsewhere = min(elsewhere, outcome.seq)
                found.append(EarlierResults(stage, version, names, first_seen, elsewhere))
        return found


def items_of(frozen: FrozenDesign, hypothesis: Hypothesis | None = None) -> set[str]:
    """Return the items that a hypothesis, or the design, takes and that no exclusion leaves out."""
    excluded = [rule.where for rule in frozen.design.analysis.exclude if rule.unless is None]
    return {
        item.id
        for item in frozen.roster
        if hypothesis is None or matches(item.labels, hypothesis.where)
        if not any(matches(item.labels, where) for where in excluded)
    }


def _named_sets(frozen: FrozenDesign) -> Iterator[set[str]]:
    yield set(frozen.clusters)
    yield items_of(frozen)
    yield from (items_of(frozen, hypothesis) for hypothesis in frozen.design.hypotheses)


def _is_alike(frozen: FrozenDesign, hypothesis: Hypothesis, earlier: Version) -> bool:
    """Return whether a version's results say how the hypothesis will fare on an item.

    They do not if they are of other models only, or of another measure of a built-in protocol.
    """
    design, other = frozen.design, earlier.frozen.design
    if other.stage in hypothesis.baselines:
        return True
    mine, theirs = (one.protocol.metrics(one.factors) for one in (design, other))
    built_in = other.protocol.kind == design.protocol.kind and other.protocol.EVIDENCE != "imported"
    if built_in and mine and theirs and set(theirs).isdisjoint(design.inputs_of(hypothesis.metric)):
        return False
    arms = [arm for arm in hypothesis.arms.values() if STAGE not in arm]
    conditions = [c for c in frozen.conditions if any(in_arm(c, arm) for arm in arms)]
    subjects = [
        {model.name for label, model in design.models_for(c).items() if label not in design.helpers}
        for c in conditions
    ]
    known = {model.name for model in other.models.values()}
    return not all(names and names.isdisjoint(known) for names in subjects)
