"""Deciding a stage's hypotheses."""

from collections import defaultdict
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from ledger.audit.analysis.confirmatory import (
    FrozenHypothesis,
    predates_its_plan,
    repeated_stage,
    reported_hypotheses,
)
from ledger.audit.analysis.sample import ArmSample, PairedSample, cluster_means
from ledger.audit.statistics.decision import directed_test, holm
from ledger.audit.statistics.exact import tidy
from ledger.audit.statistics.intervals import estimate, mean
from ledger.audit.tables import TrialSelection, count, interval, number
from ledger.stages.design.hypotheses import Arm, SideCondition
from ledger.stages.events.history import History, Stage


class Requirement(Struct, frozen=True):
    """One of the things that must hold for a hypothesis to be supported."""

    requires: str
    found: str
    holds: bool


class HypothesisResult(Struct, frozen=True, kw_only=True):
    id: str
    statement: str
    family: str
    metric: str
    treatment: Arm
    control: Arm
    direction: str
    margin: float | None
    estimate: float | None
    ci: tuple[float | None, float | None]
    ci_method: str | None
    treatment_mean: float | None
    control_mean: float | None
    p: float
    p_method: str
    p_adjusted: float = 1.0
    alpha: float
    clusters: int
    discordant: int
    items: int
    items_dropped: int
    decision: Literal["supported", "not_supported", "incomplete"]
    incomplete_because: list[str]
    parts: list[Requirement]
    confirmatory: bool
    not_confirmatory_because: list[str]
    evidence: Literal["recorded", "imported"]
    baselines: list[str]
    version: int  # of the design that states it
    superseded: bool
    # The trials of both arms, once it is part of an analysis.
    provenance: list[TrialSelection] = field(default=[], name="behind")

    @property
    def threshold(self) -> float:
        """What the estimate is tested against: 0, or the margin on its worse side."""
        return (self.margin or 0.0) * (-1 if self.direction == "not_less" else 1)


def decide(history: History, stage: Stage) -> list[HypothesisResult]:
    claims = reported_hypotheses(history, stage)
    results = [measure(claim, _doubts(history, claim)) for claim in claims]
    families = defaultdict(list)
    for index, claim in enumerate(claims):
        families[claim.hypothesis.family, bool(claim.late)].append(index)
    for members in families.values():
        for index, result in zip(members, conclude([results[i] for i in members]), strict=True):
            results[index] = result
    return _with_distinct_ids(results)


def measure(claim: FrozenHypothesis, doubts: list[str]) -> HypothesisResult:
    """All of a result that does not depend on the rest of its family."""
    hypothesis, frozen = claim.hypothesis, claim.version.frozen
    design, sides = frozen.design, (claim.treatment, claim.control)
    treatment, control = (ArmSample.of(frozen, side.stage, side.trials) for side in sides)
    paired = PairedSample.of(frozen, treatment, control, hypothesis.metric)
    effect = estimate(paired.difference, f"{design.seed} bootstrap", design.analysis.interval)
    test, pointing = directed_test(
        hypothesis, paired.difference, f"{design.seed} flips", paired.scale
    )
    gaps = _gaps(treatment, "treatment") + _gaps(control, "control")
    if not gaps and not paired.items:
        gaps = [f"no item has a value of {hypothesis.metric!r} in both arms"]
    imported = any(s.version.frozen.design.protocol.EVIDENCE == "imported" for s in sides)
    return HypothesisResult(
        id=hypothesis.id,
        statement=hypothesis.statement,
        family=hypothesis.family,
        metric=hypothesis.metric,
        treatment=hypothesis.treatment,
        control=hypothesis.control,
        direction=hypothesis.direction,
        margin=hypothesis.margin,
        estimate=effect.value,
        ci=(effect.low, effect.high),
        ci_method=effect.method,
        treatment_mean=tidy(mean(paired.treatment)) if paired.items else None,
        control_mean=tidy(mean(paired.control)) if paired.items else None,
        p=test.p,
        p_method=test.method,
        alpha=design.family(hypothesis.family).alpha,
        clusters=len(paired.treatment),
        discordant=test.discordant,
        items=paired.items,
        items_dropped=paired.dropped,
        decision="incomplete" if gaps else "not_supported",
        incomplete_because=gaps,
        parts=[
            Requirement(f"difference {_direction(claim)}", number(effect.value), pointing),
            *(
                _side_condition(claim, side, treatment, control)
                for side in hypothesis.side_conditions
            ),
        ],
        confirmatory=not doubts,
        not_confirmatory_because=doubts,
        evidence="imported" if imported else "recorded",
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


def _doubts(history: History, claim: FrozenHypothesis) -> list[str]:
    doubts = [claim.late] if claim.late else []
    if not claim.version.frozen.design.family(claim.hypothesis.family).confirmatory:
        doubts.append("its family was frozen as descriptive")
    if lacking := {
        label for arm in (claim.treatment, claim.control) for label in arm.stage.unavailable
    }:
        doubts.append(f"this release lacks {', '.join(sorted(lacking))}, and cannot recompute it")
    if other := repeated_stage(history, claim):
        doubts.append(f"it repeats trials of stage {other}")
    if time := predates_its_plan(claim):
        doubts.append(f"a result is dated {time}, before the hypothesis was frozen")
    return doubts


def _gaps(sample: ArmSample, arm: str) -> list[str]:
    if sample.complete:
        return []
    if sample.missing:
        return [f"{count(sample.missing, f'{arm} trial')} missing"]
    return [f"{count(sample.failed, f'{arm} trial')} failed, with no frozen rule for failures"]


def _direction(claim: FrozenHypothesis) -> str:
    margin = claim.hypothesis.margin or 0
    wording = {"greater": "> 0", "less": "< 0", "different": "≠ 0"}
    return (wording | {"not_less": f"> -{margin:g}", "not_greater": f"< {margin:g}"})[
        claim.hypothesis.direction
    ]


def _side_condition(
    claim: FrozenHypothesis, side: SideCondition, treatment: ArmSample, control: ArmSample
) -> Requirement:
    frozen = claim.version.frozen
    if side.of == "difference":
        values = PairedSample.of(frozen, treatment, control, side.metric).difference
    else:
        arm = treatment if side.of == "treatment" else control
        values = cluster_means(frozen, arm.item_means(side.metric))
    found = estimate(values, f"{frozen.design.seed} bootstrap", frozen.design.analysis.interval)
    low, high = (found.low, found.high) if side.on == "bound" else (found.value, found.value)
    return Requirement(
        f"{side.of} {side.metric} {side.limits()}, on the {side.on}",
        number(found.value) + (f" {interval(low, high)}" if side.on == "bound" else ""),
        low is not None and high is not None and side.holds(low, high),
    )


def _with_distinct_ids(results: list[HypothesisResult]) -> list[HypothesisResult]:
    """A replaced hypothesis whose id is taken is named after its version, as in H1@1."""
    taken: set[str] = set()
    distinct = []
    for result in results:
        name = f"{result.id}@{result.version}" if result.id in taken else result.id
        distinct.append(replace(result, id=name))
        taken.add(name)
    return distinct
