"""What `ledger power` says beside its figures: what it assumed, left out and would warn of."""

import math
from collections.abc import Iterator, Sequence

from ledger.audit.power.prospects import PowerAssumptions, Prospect
from ledger.audit.statistics.batches import STUDIES
from ledger.audit.statistics.scenarios import PilotScenario, RateScenario, SpreadScenario
from ledger.audit.tables import count, number
from ledger.audit.verdicts.claims import unit_name
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.schema import Design

_FEW_PILOT_UNITS = 20


def assumptions(
    frozen: FrozenDesign, prospects: Sequence[Prospect], asked: PowerAssumptions
) -> Iterator[str]:
    """Yield a sentence for each assumption. One that holds for several hypotheses repeats."""
    unit = frozen.design.analysis.unit
    yield (
        f"{f'The levels of {unit}' if unit else 'Clusters'} are independent. Each hypothesis must "
        "pass its test at alpha / the size of its family, which is Holm's strictest step."
    )
    for prospect in prospects:
        match prospect.scenario:
            case RateScenario() as scenario:
                yield from _of_rate(prospect, scenario)
            case PilotScenario() as scenario:
                yield from _of_pilot(prospect, scenario, asked)
            case SpreadScenario() as scenario:
                yield from _of_spread(prospect, scenario, asked)
        if prospect.metric.scale == "log":
            yield (
                "On a log scale --effect is read as a margin is, so that 0.1 is a factor of 1.1, "
                "and a standard deviation is that of natural logarithms."
            )
        if prospect.hypothesis.direction == "equivalent":
            yield "For equivalence, the detectable effect is the largest that still has the power."
    if frozen.design.analysis.stop_early:
        yield (
            "Four looks spend 5, 10, 15 and 70% of the level. The stage stops once every "
            "confirmatory hypothesis passes; all have the same effect, independently."
        )


def _of_rate(prospect: Prospect, scenario: RateScenario) -> Iterator[str]:
    if prospect.hypothesis.against is None:
        yield f"The metric is 0 or 1, and the control's rate is {scenario.rate:g}."
    else:
        yield (
            "With `against`, the metric is 0 or 1, and its rate is that constant moved by the "
            "effect, whatever --rate is."
        )
    yield (
        "At equal rates any two trials of an item, in one arm or both, correlate at "
        f"{scenario.correlation:g}."
    )
    yield (
        "The items of a cluster are independent, and the effect is the same for all. Where it "
        "varies by item or cluster, power is lower."
    )


def _of_pilot(
    prospect: Prospect, scenario: PilotScenario, asked: PowerAssumptions
) -> Iterator[str]:
    unit = unit_name(prospect.frozen)
    yield (
        f"Each {unit}'s value is drawn from those of stage {asked.pilot}, so its items and repeats "
        "are like the pilot's. Power takes the pilot's sd to be exact; the expected power and the "
        "90% range allow for its uncertainty."
    )
    seen = count(sum(map(len, scenario.seen)), f"pilot {unit}")
    moved = "The effect changes how often each value occurs"
    if not scenario.keeps_ties:
        moved = "The effect shifts the values" + ", within their range" * bool(scenario.limits)
        moved += ", so none ties, which flatters a 0/1 metric with few units" * bool(scenario.ends)
    yield f"{prospect.hypothesis.id}: {seen}, with sd {number(scenario.sd)}. {moved}."


def _of_spread(
    prospect: Prospect, scenario: SpreadScenario, asked: PowerAssumptions
) -> Iterator[str]:
    unit = unit_name(prospect.frozen)
    subject = f"Differences by {unit}" if len(scenario.groups[0].signs) > 1 else f"Values by {unit}"
    subject += ", in each independent group," * (len(scenario.groups) > 1)
    yield f"{subject} are normal, with standard deviation {scenario.sd:g}."
    if prospect.metric.jackknifed:
        yield "For a corpus metric, those are the pseudo-values of the jackknife."
    if scenario.limits:
        yield (
            "For the bounded test, the sd is in the metric's units, and values that would leave "
            "its range follow a beta distribution instead. Unpaired arms lie about its middle."
        )
    elif asked.sd is None and prospect.metric.scale != "log":
        margins = " and margins" * any(h.margin for h in prospect.frozen.design.hypotheses)
        yield f"With no --sd, effects{margins} are read in standard deviations."


def left_out(design: Design) -> Iterator[str]:
    yield "Failed trials, undefined metrics, and exclusions that depend on results."
    costs = "its power" + " and the trials saved" * design.analysis.stop_early
    for hypothesis in design.hypotheses:
        if hypothesis.side_conditions:
            yield f"The side conditions of {hypothesis.id}, which can only lower {costs}."
        if hypothesis.baselines:
            yield f"The known results of {hypothesis.id}'s earlier stage, which is simulated anew."


def warnings(
    prospect: Prospect,
    asked: PowerAssumptions,
    detectable: float | None,
    false_support: float | None,
) -> Iterator[str]:
    name, scenario, level = prospect.hypothesis.id, prospect.scenario, prospect.level
    mean = prospect.centre if asked.effect is None else prospect.mean_at(asked.effect)
    if isinstance(scenario, PilotScenario) and min(map(len, scenario.seen)) < _FEW_PILOT_UNITS:
        yield f"{name}: so small a pilot gives only a rough sd; try --sd too."
    if isinstance(scenario, RateScenario) and (unit := prospect.frozen.design.analysis.unit):
        yield (
            f"{name}: --rate gives every level of {unit} the same rate, which overstates the "
            "power if they differ; give --sd or --pilot."
        )
    if not prospect.is_possible(mean):
        if asked.effect is not None and isinstance(scenario, RateScenario):
            yield f"{name}: that effect takes the treatment's rate outside 0 to 1."
        elif asked.effect is not None:
            yield f"{name}: that effect takes the treatment's mean outside the metric's range."
    elif isinstance(scenario, SpreadScenario) and scenario.limits:
        widest = [found.sd for group in scenario.distributions(mean) for found in group.values()]
        if (most := min(widest, default=math.inf)) < 0.98 * scenario.sd or (
            asked.sd is None and most >= scenario.groups[0].span(scenario.limits)[1] * 0.98
        ):
            yield (
                f"{name}: the metric's range allows an sd of at most {most:.3g} here, so the "
                "noisiest values possible were simulated; give a smaller --sd, --rate or --pilot."
            )
    if detectable is None:
        yield f"{name}: no effect reaches a power of {asked.power:g}."
    allowed = level if prospect.hypothesis.direction == "different" else level / 2
    if false_support and false_support > allowed + 3 * math.sqrt(allowed / STUDIES) + 1 / STUDIES:
        yield (
            f"{name}: with this noise the {prospect.test.test} test gives false support in "
            f"{false_support:.1%} of studies, where {100 * allowed:.3g}% is allowed."
        )
