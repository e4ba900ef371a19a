"""Whether a hypothesis's items were chosen after their results had been seen.

The items that it shares with earlier results must be none of them, all of them, or a set that an
earlier freeze named under this same rule. Anything else could be the lucky ones.
"""

from collections.abc import Iterator

from ledger.audit.confirmatory.item_history import (
    ItemHistory,
    VersionResults,
    index_of,
    items_of,
    remembered,
    results_on,
)
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import REPEAT
from ledger.stages.design.schema import MODEL, Design, in_arm
from ledger.stages.inputs.toml import text_of

_Pool = tuple[VersionResults, ...]  # the results that could have guided a choice


def chosen_from(seen: ItemHistory, claim: FrozenHypothesis) -> list[str]:
    """Return the stages whose results could have chosen its items."""
    frozen, where, seq = claim.frozen, claim.hypothesis.where, claim.since.seq
    pool = tuple(e for e in results_on(seen, frozen) if _is_alike(claim, e.version.frozen.design))
    if (column := claim.hypothesis.for_each) and _is_old_column(seen, frozen, pool, column, seq):
        where = {other: value for other, value in where.items() if other != column}
    items = items_of(frozen, where)
    for arm in claim.cells.values():
        if arm.stage is not claim.stage:  # an item that the baseline lacks is left out
            items = items.intersection(arm.version.frozen.clusters)
        elif claim.hypothesis.baselines:  # with `assign`, the author's seed picks the arm's items
            items = items.intersection(trial.item.id for trial in arm.trials)
    if _is_unchosen(seen, frozen, pool, items, seq):
        return []
    guides = (e for e in pool if not items.isdisjoint(_known(seen, (e,), seq)))
    return list(dict.fromkeys(e.stage.name for e in guides))


def units_chosen_from(claim: FrozenHypothesis) -> list[str]:
    """Return the baselines that have results for more levels of its unit than it takes."""
    if (unit := claim.frozen.design.analysis.unit) in (None, REPEAT):
        return []
    own = set(map(claim.frozen.unit_of, claim.trials))
    return [
        arm.stage.name
        for arm in claim.cells.values()
        if arm.stage is not claim.stage
        if any(
            unit in trial.condition and text_of(trial.condition[unit]) not in own
            for trial in arm.trials
            if (outcome := arm.stage.outcomes.get(trial.id)) and outcome.seq < claim.since.seq
        )
    ]


@remembered
def _is_unchosen(
    seen: ItemHistory, frozen: FrozenDesign, pool: _Pool, items: frozenset[str], seq: int
) -> bool:
    """Return whether naming these items at event `seq` could not have picked among results."""
    known = _known(seen, pool, seq)
    shared = items & known
    if not shared or (shared == known and all(e.elsewhere >= seq for e in pool)):
        return True
    return any(
        named & known == shared and _is_unchosen(seen, frozen, pool, named, earlier.version.seq)
        for earlier in results_on(seen, frozen)
        if earlier.version.seq < seq and earlier.names
        for named in _named_sets(seen, earlier, seq)
    )


@remembered
def _known(seen: ItemHistory, pool: _Pool, seq: int) -> frozenset[str]:
    """Return the items that had a result before event `seq`."""
    return frozenset(item for e in pool for item, first in e.first_seen.items() if first < seq)


@remembered
def _named_sets(seen: ItemHistory, earlier: VersionResults, seq: int) -> set[frozenset[str]]:
    """Return the sets of items that a freeze named, but not those that have lost a seen item."""
    other, names = earlier.version.frozen, earlier.names
    if lost := other.clusters.keys() - names.keys():
        lost &= _known(seen, tuple(results_on(seen, other)), seq)
    whole = (named for named in set(_sets_in(other)) if named.isdisjoint(lost))
    return {frozenset(names[item] for item in named if item in names) for named in whole}


def _sets_in(frozen: FrozenDesign) -> Iterator[frozenset[str]]:
    yield frozenset(frozen.clusters)
    filters = {repr(h.where): h.where for h in frozen.design.hypotheses}
    yield from (items_of(frozen, where) for where in [{}, *filters.values()])


@remembered
def _is_old_column(
    seen: ItemHistory, frozen: FrozenDesign, pool: _Pool, column: str, seq: int
) -> bool:
    """Return whether the items had their values in a column before their results up to `seq`."""
    now = {item.id: item.labels[column] for item in frozen.roster}
    return all(
        now[earlier.names[item]] == label
        for earlier in pool
        if _known(seen, (earlier,), seq)
        for item, label in index_of(seen, earlier.version.frozen).labels(column).items()
        if earlier.names.get(item) in _known(seen, (earlier,), seq)
    )


def _is_alike(claim: FrozenHypothesis, other: Design) -> bool:
    """Return whether a design's results say how the hypothesis will fare on an item.

    They do not if they are of other models only, or of another measure of a built-in protocol.
    """
    design, hypothesis = claim.frozen.design, claim.hypothesis
    if other.stage in hypothesis.baselines:
        return True
    imported = other.protocol.EVIDENCE == "imported"
    mine, theirs = (one.protocol.metrics(one.factors) for one in (design, other))
    built_in = other.protocol.kind == design.protocol.kind and not imported
    if built_in and mine and theirs and set(theirs).isdisjoint(design.inputs_of(hypothesis.metric)):
        return False
    if imported:  # of any model, unless it says which
        tried = set(map(text_of, other.factors.get(MODEL, ())))
    else:
        tried = {model.name for model in other.models.values()}
    for condition in claim.frozen.conditions:
        arms = (cell.arm for cell, arm in claim.cells.items() if arm.stage is claim.stage)
        if any(in_arm(condition, arm) for arm in arms):
            label = text_of(condition.get(MODEL, ""))
            if label not in design.models or design.models[label].name in tried:
                return True
            if imported and (not tried or label in tried):
                return True
    return False
