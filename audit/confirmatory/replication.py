"""A stage that tests an earlier stage's hypotheses again, and the attempts that it follows."""

from ledger.audit.confirmatory.item_history import (
    ItemHistory,
    counterparts,
    decided_in,
    is_regrouped,
    items_of,
    stated_in,
)
from ledger.audit.confirmatory.reruns import own_conditions, rerun_stages
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.audit.verdicts.results import Decision, ReplicationAttempt
from ledger.stages.events.history import History
from ledger.stages.events.stage import Stage

# Of a hypothesis's terms, those that a replication keeps. It may take a new seed and more repeats.
_KEPT = "family", "failure rule", "metrics", "units"


def original_of(seen: ItemHistory, claim: FrozenHypothesis) -> FrozenHypothesis | None:
    """Return the hypothesis that it replicates, as that was frozen before its own trials."""
    name = claim.frozen.design.replication_of
    stated = stated_in(seen, name) if name else []
    return next((other for other in stated if not other.late and _is_same(claim, other)), None)


def why_no_replication(seen: ItemHistory, claim: FrozenHypothesis) -> str | None:
    """Return how it departs from the stage that it says it replicates, or None if it does not."""
    name = claim.frozen.design.replication_of
    if (original := original_of(seen, claim)) is None:
        return f"stage {name} did not freeze this hypothesis before its trials"
    names = counterparts(seen, claim.frozen, original.frozen)
    theirs = {names.get(item) for item in items_of(original.frozen, original.hypothesis.where)}
    if theirs != items_of(claim.frozen, claim.hypothesis.where):
        return f"its items are not those of stage {name}"
    changed = [term for term in _KEPT if claim.terms[term] != original.terms[term]]
    bounds = [{bound for _, bound in c.terms["exclusions"]} - {None} for c in (claim, original)]
    changed += ["exclusions"] * (bounds[0] != bounds[1])
    changed += ["clusters"] * is_regrouped(seen, claim.frozen, original.frozen)
    changed += ["conditions"] * (not own_conditions(claim) >= own_conditions(original))
    return f"it changes the {' and '.join(changed)} of stage {name}" if changed else None


def attempts(seen: ItemHistory, claim: FrozenHypothesis) -> list[ReplicationAttempt]:
    """Return the decision of each stage that tried the hypothesis, if any is a replication."""
    history, root = seen.history, _root(seen.history, claim.stage)
    names = {name for name, stage in history.stages.items() if _root(history, stage) is root}
    if len(names) == 1:
        return []
    for name in history.stages.keys() - names:  # which did not say that they were replications
        same = (other for other in stated_in(seen, name) if _is_same(claim, other))
        if any(names.intersection(rerun_stages(seen, other)) for other in same):
            names.add(name)
    names.update(rerun_stages(seen, claim))
    tried = (name for name in history.stages if name in names)
    return [ReplicationAttempt(name, decision_in(seen, claim, name)) for name in tried]


def decision_in(seen: ItemHistory, claim: FrozenHypothesis, stage: str) -> Decision | None:
    """Return how a stage decides the same hypothesis, or None if it does not state it."""
    stated = stated_in(seen, stage)
    same = [place for place, other in enumerate(stated) if _is_same(claim, other)]
    place = min(same, key=lambda place: bool(stated[place].late), default=None)
    return None if place is None else decided_in(seen, stage)[place].decision


def _root(history: History, stage: Stage) -> Stage:
    """Return the first stage of a chain of replications."""
    chain = {stage.name: stage}
    while True:
        named = (version.frozen.design.replication_of for version in stage.versions)
        if (name := next(filter(None, named), None)) is None or name in chain:
            return min(chain.values(), key=lambda one: one.versions[0].seq)
        stage = chain[name] = history.stages[name]


def _is_same(claim: FrozenHypothesis, other: FrozenHypothesis) -> bool:
    terms = type(claim.hypothesis).model_fields.keys() - {"id", "statement", "family", "test"}
    return all(getattr(claim.hypothesis, t) == getattr(other.hypothesis, t) for t in terms)
