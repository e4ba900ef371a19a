"""The reasons for which a hypothesis is not confirmatory. The log decides, not the author."""

import statistics
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

from ledger.audit.analysis import replication, reruns
from ledger.audit.analysis.selection import ItemHistory, items_of
from ledger.audit.verdicts.claims import claim_of, contrast_range
from ledger.audit.verdicts.decisions import unruled_values
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.stages.design.contrasts import cells_of
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import Hypothesis
from ledger.stages.design.items import matches

MOST_ALPHA = 0.10
Reason = tuple[str, str]  # a code, and a clause that follows "not confirmatory:"


def doubts(seen: ItemHistory, claim: FrozenHypothesis) -> tuple[list[str], list[Reason]]:
    """Return the reasons that cost a hypothesis its status, and those that are only disclosed.

    A stage of format 1 keeps the status that its release gave it, so the reasons that came with
    statistics method 2 are only disclosed. Naming method 1 in a new freeze buys nothing.
    """
    original, later = list(_original_doubts(seen, claim)), dict(_later_doubts(seen, claim))
    if claim.frozen.method == 1 and (other := reruns.repeated_stage(seen.history, claim)):
        original.insert(len(original) - bool(_earliest_result(claim)), _repeats([other]))
        later.pop("rerun", None)
    if claim.frozen.method == 1 and not claim.stage.versions[0].frozen.manifest.components:
        return original, list(later.items())
    return original + list(later.values()), []


def design_doubts(
    seen: ItemHistory | None, frozen: FrozenDesign, hypothesis: Hypothesis, seq: int
) -> Iterator[Reason]:
    """Yield the reasons that are known at a freeze, which is event `seq`."""
    design, test = frozen.design, frozen.test(hypothesis)
    if (alpha := design.family(hypothesis.family).alpha) > MOST_ALPHA:
        yield "high_alpha", f"its alpha of {alpha:g} is above {MOST_ALPHA:g}"
    if test == "sign-flip" and (hypothesis.has_threshold or hypothesis.interaction):
        what = "an interaction" if hypothesis.interaction else "a margin or a constant"
        yield "invalid_test", f"the sign-flip test is not valid for {what}"
    if frozen.method == 1 and any(side.on == "bound" for side in hypothesis.side_conditions):
        yield (
            "unsafe_side_condition",
            ("method 1's bound for a side condition is too narrow on few or tied values"),
        )
    tested = design.inputs_of(*hypothesis.metrics)
    for name in _excluded_on(frozen, hypothesis).intersection(tested):
        yield "exclusion_on_tested_metric", f"an exclusion depends on {name!r}, which it tests"
    yield from _range_doubts(frozen, hypothesis)
    if seen and (stages := seen.chosen_from(frozen, hypothesis, seq)):
        yield (
            "chosen_subset",
            (
                f"its items are a part of those whose results were known from {_stages(stages)}, "
                "and no freeze had named that part before"
            ),
        )
    if seen and not design.models and (stages := _built_on(seen, frozen, hypothesis, seq)):
        yield _recomputes(stages)


def _original_doubts(seen: ItemHistory, claim: FrozenHypothesis) -> Iterator[str]:
    if claim.late:
        yield claim.late
    if not claim.frozen.design.family(claim.hypothesis.family).confirmatory:
        yield "its family was frozen as descriptive"
    if lacking := {label for arm in claim.cells.values() for label in arm.stage.unavailable}:
        yield f"this release lacks {', '.join(sorted(lacking))}, and cannot recompute it"
    if time := _earliest_result(claim):
        yield f"a result is dated {time}, before the hypothesis was frozen"


def _later_doubts(seen: ItemHistory, claim: FrozenHypothesis) -> Iterator[Reason]:
    frozen, hypothesis, seq = claim.frozen, claim.hypothesis, claim.since.seq
    yield from design_doubts(None if claim.late else seen, frozen, hypothesis, seq)
    ran = any(trial.id in claim.stage.outcomes for trial in claim.trials)
    if (
        ran
        and (stages := _built_on(seen, frozen, hypothesis, seq))
        and not reruns.made_calls(claim)
    ):
        yield _recomputes(stages)
    if frozen.design.replication_of:
        yield from _replication_doubts(seen, claim)
    elif stages := reruns.rerun_stages(seen, claim):
        yield "rerun", _repeats(stages)
    if frozen.method == 1:
        yield from (("undefined_values", reason) for reason in unruled_values(claim))
    tested = frozen.design.inputs_of(*hypothesis.metrics)
    for name in sorted(_excluded_on(frozen, hypothesis).difference(tested)):
        for other in (other for other in tested if _is_copy(claim, name, other)):
            yield (
                "exclusion_on_tested_metric",
                (f"an exclusion depends on {name!r}, which is {other!r} on another scale"),
            )


def _replication_doubts(seen: ItemHistory, claim: FrozenHypothesis) -> Iterator[Reason]:
    name = claim.frozen.design.replication_of or ""
    if why := replication.why_no_replication(seen, claim):
        if stages := reruns.rerun_stages(seen, claim):
            yield "rerun", f"{_repeats(stages)}, and is no replication: {why}"
    elif reruns.has_same_results(seen, claim, name):
        # The same results again are worth no more than they were the first time.
        original = replication.original_of(seen.history, claim)
        if original and (original.since.seq >= claim.since.seq or doubts(seen, original)[0]):
            yield "rerun", f"it has the very results of stage {name}, where it was not confirmatory"


def _range_doubts(frozen: FrozenDesign, hypothesis: Hypothesis) -> Iterator[Reason]:
    design = frozen.design
    declared = design.protocol.declared_metrics(design.factors)
    for name in design.inputs_of(*hypothesis.metrics):
        own, true = frozen.metric(name).range, declared.get(name, {}).get("range")
        if own and true and (own[0] > true[0] or own[1] < true[1]):
            yield "narrowed_range", f"its range for {name!r} is narrower than the protocol's"
    metric = frozen.metric(hypothesis.metric)
    if limits := contrast_range(cells_of(design, hypothesis), metric.limits):
        claim, (least, most) = claim_of(hypothesis, metric), limits
        if claim.holds(least) and claim.holds(most) and not least <= claim.low <= most:
            yield "trivial_claim", "every value in the metric's range would bear it out"


def _excluded_on(frozen: FrozenDesign, hypothesis: Hypothesis) -> set[str]:
    """Return the metrics on which an exclusion of any of its trials depends."""
    items = [item for item in frozen.roster if matches(item.labels, hypothesis.where)]
    return {
        rule.unless.metric
        for rule in frozen.design.analysis.exclude
        if rule.unless and any(matches(item.labels, rule.where) for item in items)
    }


def _is_copy(claim: FrozenHypothesis, name: str, tested: str) -> bool:
    """Return whether one metric is a linear function of another, in every trial that has both."""
    events = (arm.stage.outcomes.get(t.id) for arm in claim.cells.values() for t in arm.trials)
    pairs = {(e.record.metrics.get(name), e.record.metrics.get(tested)) for e in events if e}
    known = [(x, y) for x, y in pairs if x is not None and y is not None]
    with suppress(statistics.StatisticsError, ArithmeticError):  # either is constant, or vast
        return abs(statistics.correlation([x for x, _ in known], [y for _, y in known])) > 1 - 1e-9
    return False


def _built_on(
    seen: ItemHistory, frozen: FrozenDesign, hypothesis: Hypothesis, seq: int
) -> list[str]:
    """Return the stages whose results on its items its trials can read."""
    if not frozen.design.builds_on:
        return []
    used = seen.used_before(frozen, items_of(frozen, hypothesis), seq)
    return [name for name in frozen.design.builds_on if name in used]


def _earliest_result(claim: FrozenHypothesis) -> str | None:
    """Return the earliest date of an imported result, if that is before the freeze."""
    outcomes = (claim.stage.outcomes.get(trial.id) for trial in claim.trials)
    times = [outcome.record.source_time for outcome in outcomes if outcome]
    earliest = min(filter(None, times), key=datetime.fromisoformat, default=None)
    # Sources often keep whole seconds only.
    frozen_at = datetime.fromisoformat(claim.since.event.time).replace(microsecond=0)
    return earliest if earliest and datetime.fromisoformat(earliest) < frozen_at else None


def _recomputes(stages: list[str]) -> Reason:
    return "recomputed_results", (
        f"it builds on the results of {_stages(stages)} on the same items, with no model call of "
        "its own"
    )


def _repeats(stages: list[str]) -> str:
    return f"it repeats trials of {_stages(stages)}"


def _stages(names: list[str]) -> str:
    return f"stage{'s' * (len(names) > 1)} {', '.join(names)}"
