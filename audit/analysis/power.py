"""What a design can hope to find, before any trial."""

import math
import statistics
from collections import Counter
from dataclasses import dataclass

from msgspec import Struct

from ledger import InputError
from ledger.audit.analysis.pilot import LARGEST_DIFFERENCE, pilot_differences
from ledger.audit.analysis.planned import planned_tests
from ledger.audit.statistics.decision import SIGNS
from ledger.audit.statistics.exact import tidy
from ledger.audit.statistics.scenarios import RateScenario, Scenario, ShiftScenario
from ledger.audit.statistics.simulation import STUDIES, PlannedTest
from ledger.audit.tables import Cell, Table, number
from ledger.audit.verify.study import VerifiedStudy
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import STAGE, Arm, Hypothesis
from ledger.stages.design.items import matches
from ledger.stages.design.manifest import RosterEntry
from ledger.stages.design.schema import Design, in_arm
from ledger.stages.events.history import History
from ledger.stages.result import Result

_FEW_PILOT_CLUSTERS = 20


@dataclass(frozen=True)
class PowerAssumptions:
    """What the user asked, under the names of the command's options."""

    effect: float | None = None
    power: float = 0.8
    sd: float | None = None
    rate: float | None = None
    correlation: float | None = None
    pilot: str | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in (self.sd, self.rate, self.pilot)) > 1:
            raise InputError("--sd, --rate and --pilot each describe the noise; give only one")
        if self.correlation is not None and self.rate is None:
            raise InputError("--correlation describes a 0/1 metric; give --rate as well")
        for option, value, low, high in (
            ("--effect", self.effect, -LARGEST_DIFFERENCE, LARGEST_DIFFERENCE),
            ("--power", self.power, 0.01, 0.999),
            ("--sd", self.sd, 1 / LARGEST_DIFFERENCE, LARGEST_DIFFERENCE),
            ("--rate", self.rate, 0, 1),
            ("--correlation", self.correlation, 0, 1),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(f"{option} must be from {low:g} to {high:g}, found {value:g}")


class HypothesisPower(Struct, frozen=True, kw_only=True):
    """One hypothesis's chances. Both effects are treatment minus control."""

    id: str
    direction: str
    margin: float | None
    clusters: int
    level: float  # alpha / the size of its family
    sd: float | None
    effect: float | None
    power: float | None
    detectable_effect: float | None  # None if no effect reaches the target


class PowerForecast(Result, frozen=True):
    stage: str
    target_power: float
    simulations: int
    hypotheses: list[HypothesisPower]
    assumptions: list[str]
    left_out: list[str]
    warnings: list[str]

    def table(self) -> Table:
        columns = ["Hypothesis", "Direction", "Clusters", "Level", "Effect", "Power"]
        rows: list[list[Cell]] = []
        for h in self.hypotheses:
            level, effect, detectable = map(_short, (h.level, h.effect, h.detectable_effect))
            rows.append([h.id, h.direction, h.clusters, level, effect, h.power, detectable])
        note = (
            f"Effects are treatment minus control. Each figure is from {self.simulations:,} "
            f"simulated studies, so a power's standard error is at most "
            f"{0.5 / math.sqrt(self.simulations):.3f}."
        )
        columns.append(f"Detectable at {100 * self.target_power:g}%")
        return Table("power", f"Power of stage {self.stage}", columns, rows, note)


def forecast(
    frozen: FrozenDesign, asked: PowerAssumptions, study: VerifiedStudy | None = None
) -> PowerForecast:
    """`study` is needed only for a pilot or a baseline."""
    design, history = frozen.design, study.history if study else None
    if not design.hypotheses:
        raise InputError(f"stage {frozen.stage} has no [[hypotheses]], so it has no test to power")
    family_sizes = Counter(hypothesis.family for hypothesis in design.hypotheses)
    prospects, assumptions, warnings = [], _stated(design, asked), list[str]()
    warnings += [plan.warning for plan in planned_tests(frozen) if plan.warning]
    for h in design.hypotheses:
        sizes, sign = _cluster_sizes(frozen, h, history), SIGNS[h.direction] or 1
        level = design.family(h.family).alpha / family_sizes[h.family]
        test = PlannedTest(level, h.margin or 0.0, h.direction == "different", design.seed)
        world: Scenario
        if asked.rate is not None:
            trials = [_trials_per_item(frozen, arm, history) for arm in (h.treatment, h.control)]
            sd = None
            world = RateScenario(sizes, trials, asked.rate, asked.correlation or 0.0, sign)
        elif asked.pilot is not None:
            assert history is not None
            seen = pilot_differences(history, asked.pilot, h)
            sd = tidy(statistics.stdev(seen))
            world = ShiftScenario(len(sizes), sd, [sign * difference for difference in seen])
            assumptions.append(f"{h.id}: {len(seen):,} pilot clusters, with sd {number(sd)}.")
            if len(seen) < _FEW_PILOT_CLUSTERS:
                warnings.append(f"{h.id}: so small a pilot gives only a rough sd; try --sd too.")
        else:
            sd = asked.sd or 1.0
            world = ShiftScenario(len(sizes), sd)
        # Only with a margin can a claim be true of an effect on the other side of zero.
        effect = asked.effect if h.margin or asked.effect is None else abs(asked.effect)
        possible = effect is not None and world.lowest - 1e-9 <= effect <= world.highest + 1e-9
        if effect is not None and not possible:
            warnings.append(f"{h.id}: that effect takes the treatment's rate outside 0 to 1.")
        detectable = test.detectable(world, asked.power)
        if detectable is None:
            warnings.append(f"{h.id}: no effect reaches a power of {asked.power:g}.")
        prospects.append(
            HypothesisPower(
                id=h.id,
                direction=h.direction,
                margin=h.margin,
                clusters=len(sizes),
                level=level,
                sd=sd,
                effect=None if effect is None else tidy(sign * effect),
                power=test.power(world, effect) if effect is not None and possible else None,
                detectable_effect=None if detectable is None else tidy(sign * detectable),
            )
        )
    left_out = _left_out(design)
    return PowerForecast(
        frozen.stage, asked.power, STUDIES, prospects, assumptions, left_out, warnings
    )


def _short(value: float | None) -> str | None:
    """Three decimals would leave a small effect or level with one digit."""
    return None if value is None else f"{value:.3g}"


def _items(frozen: FrozenDesign, hypothesis: Hypothesis) -> list[RosterEntry]:
    excluded = [rule.where for rule in frozen.design.analysis.exclude if rule.unless is None]
    return [
        item
        for item in frozen.roster
        if matches(item.labels, hypothesis.where)
        and not any(matches(item.labels, where) for where in excluded)
    ]


def _source(frozen: FrozenDesign, arm: Arm, history: History | None) -> FrozenDesign:
    if STAGE not in arm:
        return frozen
    assert history is not None
    return history.baseline(frozen, str(arm[STAGE])).frozen


def _cluster_sizes(
    frozen: FrozenDesign, hypothesis: Hypothesis, history: History | None
) -> list[int]:
    """In items that both arms have."""
    left, right = (
        {item.id for item in _source(frozen, arm, history).roster}
        for arm in hypothesis.arms.values()
    )
    items = (item for item in _items(frozen, hypothesis) if item.id in left and item.id in right)
    return sorted(Counter(item.cluster for item in items).values())


def _trials_per_item(frozen: FrozenDesign, arm: Arm, history: History | None) -> int:
    design = _source(frozen, arm, history).design
    return design.repeats * sum(in_arm(condition, arm) for condition in design.crossed())


def _stated(design: Design, asked: PowerAssumptions) -> list[str]:
    stated = [
        "Clusters are independent. Each hypothesis must pass the sign-flip test at alpha / the "
        "size of its family, which is Holm's strictest step."
    ]
    if asked.rate is not None:
        return [
            *stated,
            f"The metric is 0 or 1, and the control's rate is {asked.rate:g}. At equal rates any "
            f"two trials of an item, in one arm or both, correlate at {asked.correlation or 0:g}.",
            "The items of a cluster are independent, and the effect is the same for all. Where it "
            "varies by item or cluster, power is lower.",
        ]
    if asked.pilot is not None:
        return [
            *stated,
            f"Cluster differences are drawn from those of stage {asked.pilot}, centred and moved "
            "by the effect. So clusters and repeats are like the pilot's, and no cluster ties, "
            "which flatters a 0/1 metric with few clusters.",
        ]
    stated.append(f"Cluster differences are normal, with standard deviation {asked.sd or 1:g}.")
    if asked.sd is None:
        margins = " and margins" * any(hypothesis.margin for hypothesis in design.hypotheses)
        stated.append(f"So effects{margins} are read in standard deviations; --sd gives units.")
    return stated


def _left_out(design: Design) -> list[str]:
    return [
        "Failed trials, undefined metrics, and exclusions that depend on results.",
        *(
            f"The side conditions of {hypothesis.id}, which can only lower its power."
            for hypothesis in design.hypotheses
            if hypothesis.side_conditions
        ),
    ]
