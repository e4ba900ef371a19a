"""Deciding hypotheses: each one's test and side conditions, and then Holm's correction."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ledger.audit.statistics import inference
from ledger.audit.statistics.decision import directed_test, holm
from ledger.audit.statistics.exact import tidy
from ledger.audit.statistics.intervals import Estimate, estimate
from ledger.audit.statistics.signflip import Significance
from ledger.audit.tables import count, interval, number
from ledger.audit.verdicts import claims
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.audit.verdicts.results import HypothesisResult, Requirement
from ledger.audit.verdicts.sample import ContrastSample
from ledger.stages.design.contrasts import bound_test, is_paired
from ledger.stages.design.hypotheses import SideCondition
from ledger.stages.design.looks import ALPHA_SHARES


def decide(reported: Sequence[FrozenHypothesis]) -> list[HypothesisResult]:
    """Return each hypothesis's decision. Whether it is confirmatory is for the analysis to add."""
    results, families = list(map(measure, reported)), defaultdict(list)
    for index, claim in enumerate(reported):
        families[claim.hypothesis.family, bool(claim.late)].append(index)
    for members in families.values():
        for index, result in zip(members, conclude([results[i] for i in members]), strict=True):
            results[index] = result
    return _with_distinct_ids(results)


def measure(claim: FrozenHypothesis) -> HypothesisResult:
    """Return all of a result that does not depend on the rest of its family."""
    hypothesis, frozen = claim.hypothesis, claim.frozen
    found = claim.sample(hypothesis.metric)
    effect, test, pointing = _test(claim, found)
    value, gaps = found.reported(effect.value), list(dict.fromkeys(_gaps(claim, found)))
    alpha = frozen.design.family(hypothesis.family).alpha
    sources = (arm.version.frozen.design.protocol.EVIDENCE for arm in claim.cells.values())
    return HypothesisResult(
        id=hypothesis.id,
        statement=hypothesis.statement,
        family=hypothesis.family,
        metric=hypothesis.metric,
        treatment=hypothesis.treatment,
        control=hypothesis.control,
        against=hypothesis.against,
        interaction=hypothesis.interaction,
        direction=hypothesis.direction,
        margin=hypothesis.margin,
        test=frozen.test(hypothesis),
        assumption=claims.assumption(frozen, hypothesis),
        paired=is_paired(frozen.design, hypothesis),
        scale=found.metric.scale,
        unit=claims.unit_name(frozen),
        thresholds=claims.thresholds(claims.claim_of(hypothesis, found.metric), found.metric),
        estimate=value,
        ci=(found.reported(effect.low), found.reported(effect.high)),
        ci_method=effect.method,
        treatment_mean=found.role_mean("treatment"),
        control_mean=found.role_mean("control"),
        p=test.p,
        p_method=test.method,
        alpha=tidy(alpha * ALPHA_SHARES[claim.look]) if claim.look else alpha,
        look=claim.look,
        clusters=found.units,
        discordant=test.discordant,
        items=len(found.items),
        items_dropped=found.items_dropped,
        decision="incomplete" if gaps else "not_supported",
        incomplete_because=gaps,
        parts=[
            Requirement(claims.claim_text(hypothesis, found.metric), number(value), pointing),
            *(_side_condition(claim, side) for side in hypothesis.side_conditions),
        ],
        evidence="imported" if "imported" in sources else "recorded",
        baselines=hypothesis.baselines,
        version=claim.version.number,
        superseded=claim.superseded,
    )


def conclude(family: list[HypothesisResult]) -> list[HypothesisResult]:
    """Correct one family and decide. An incomplete member enters with p = 1: its p is a peek."""
    adjusted = holm([1.0 if result.decision == "incomplete" else result.p for result in family])
    concluded = []
    for result, p in zip(family, adjusted, strict=True):
        parts = [
            Requirement(f"adjusted p < {result.alpha:g}", number(p), p < result.alpha),
            *result.parts,
        ]
        decision = "supported" if all(part.holds for part in parts) else result.decision
        concluded.append(replace(result, p_adjusted=p, parts=parts, decision=decision))
    return concluded


def unruled_values(claim: FrozenHypothesis) -> Iterator[str]:
    """Yield the ways in which trials lack a tested metric, or have a value that it cannot have."""
    for name in dict.fromkeys(claim.hypothesis.metrics):
        found, lacking = _tested_sample(claim, name), Counter[str]()
        for (cell, arm), undefined in zip(found.cells, found.undefined(), strict=True):
            lacking[cell.role] += undefined
            if impossible := arm.values(name).impossible:
                yield (
                    f"{name!r} has a value outside its range, such as {impossible[0]:g}, in "
                    + count(len(impossible), f"{cell.role} trial")
                )
        for role, trials in (+lacking).items():
            yield (
                f"{name!r} is undefined in {count(trials, f'{role} trial')}, with no frozen rule "
                "for undefined values"
            )


def _tested_sample(claim: FrozenHypothesis, name: str) -> ContrastSample:
    """Return a metric's sample, less an arm that never reports it and is not asked to."""
    hypothesis, found = claim.hypothesis, claim.sample(name)
    uses = {side.of for side in hypothesis.side_conditions if side.metric == name}
    if name == hypothesis.metric or len(uses) > 1 or (role := uses.pop()) == "difference":
        return found
    others = (arm.values(name) for cell, arm in found.cells if cell.role != role)
    return found if any(o.by_slot or o.impossible for o in others) else found.of_role(role)


def _test(claim: FrozenHypothesis, found: ContrastSample) -> tuple[Estimate, Significance, bool]:
    """Return the estimate, its p-value, and whether it lies on the claimed side."""
    hypothesis, design = claim.hypothesis, claim.frozen.design
    sample, method = found.sample(threshold=hypothesis.has_threshold), design.analysis.interval
    bootstrap, flips = f"{design.seed} bootstrap", f"{design.seed} flips"
    if claim.frozen.method == 1:
        values = sample.groups[0].values
        tested = directed_test(hypothesis, values, flips, sample.scale)
        return estimate(values, bootstrap, method), *tested
    test, claimed = claim.frozen.test(hypothesis), claims.claim_of(hypothesis, found.metric)
    effect = inference.interval(test, sample, bootstrap, method)
    pointing = effect.value is not None and claimed.holds(effect.value)
    return effect, inference.p_value(test, sample, claimed, flips), pointing


def _gaps(claim: FrozenHypothesis, found: ContrastSample) -> list[str]:
    """Return the reasons for which a hypothesis cannot be decided."""
    hypothesis, gaps = claim.hypothesis, []
    for role in hypothesis.arms:
        arms = [arm for cell, arm in found.cells if cell.role == role]
        missing, failed = sum(arm.missing for arm in arms), sum(arm.failed for arm in arms)
        if missing:
            gaps.append(f"{count(missing, f'{role} trial')} missing")
        elif failed and claim.frozen.design.analysis.failed == "incomplete":
            gaps.append(
                f"{count(failed, f'{role} trial')} failed, with no frozen rule for failures"
            )
    if claim.frozen.method > 1:
        gaps += unruled_values(claim)
    if gaps or all(group.slots for group in found.groups):
        return gaps
    if found.metric.jackknifed:
        return [f"{hypothesis.metric!r} is undefined in an arm, or is without one of its units"]
    where = " in both arms" if is_paired(claim.frozen.design, hypothesis) else " in an arm"
    return [f"no item has a value of {hypothesis.metric!r}{where}"]


def _side_condition(claim: FrozenHypothesis, side: SideCondition) -> Requirement:
    design, found = claim.frozen.design, claim.sample(side.metric)
    found = found if side.of == "difference" else found.of_role(side.of)
    sample, seed = found.sample(threshold=True), f"{design.seed} bootstrap"
    if claim.frozen.method == 1:
        effect = estimate(sample.groups[0].values, seed, design.analysis.interval)
    else:
        level = min(design.family(claim.hypothesis.family).alpha, 0.05)
        level *= ALPHA_SHARES[claim.look] if claim.look else 1
        effect = inference.interval(bound_test(found.metric), sample, seed, level=level)
    value, low, high = map(found.reported, (effect.value, effect.low, effect.high))
    shown = number(value) + (f" {interval(low, high)}" if side.on == "bound" else "")
    low, high = (low, high) if side.on == "bound" else (value, value)
    holds = side.holds(-math.inf if low is None else low, math.inf if high is None else high)
    subject: str = "treatment" if claim.hypothesis.against is not None else side.of
    subject = "ratio" if subject == "difference" and found.metric.scale == "log" else subject
    return Requirement(f"{subject} {side.metric} {side.limits()}, on the {side.on}", shown, holds)


def _with_distinct_ids(results: list[HypothesisResult]) -> list[HypothesisResult]:
    """Name a replaced hypothesis whose id is taken after its version, as in H1@1."""
    taken: set[str] = set()
    distinct = []
    for result in results:
        name = f"{result.id}@{result.version}" if result.id in taken else result.id
        distinct.append(replace(result, id=name))
        taken.add(name)
    return distinct
