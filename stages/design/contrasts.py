"""The one form of every hypothesis: a sum of signed cells, tested over independent units.

A cell is the trials of some conditions. Cells in one group share their units and are paired, and
groups are independent of each other. Two arms, one arm against a constant, unpaired arms and an
interaction differ only in their cells.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import prod

from ledger.stages.design.hypotheses import REPEAT, STAGE, Arm, Hypothesis, Role, Test
from ledger.stages.design.metrics import Metric
from ledger.stages.design.schema import Design
from ledger.stages.inputs.text import choices
from ledger.stages.inputs.toml import text_of

ROLE_SIGNS: dict[Role, int] = {"treatment": 1, "control": -1}


@dataclass(frozen=True, eq=False)
class ContrastCell:
    role: Role
    arm: Arm
    sign: int
    group: tuple[str | None, ...]  # equal in the cells that share their units


def cells_of(design: Design, hypothesis: Hypothesis) -> list[ContrastCell]:
    halves: list[tuple[Arm, int]] = [({}, 1)]
    for factor, (first, second) in hypothesis.interaction.items():
        halves = [({factor: first}, 1), ({factor: second}, -1)]
    cells = []
    for role, stated in hypothesis.arms.items():
        for levels, sign in halves:
            arm = stated | levels
            assigned = () if hypothesis.baselines else design.assigned
            apart = [text_of(arm[factor]) for factor in assigned if factor in arm]
            group = role if hypothesis.paired is False else None, *apart
            cells.append(ContrastCell(role, arm, sign * ROLE_SIGNS[role], group))
    return cells


def is_paired(design: Design, hypothesis: Hypothesis) -> bool:
    """Return whether it compares arms, and every unit is in all of them."""
    cells = cells_of(design, hypothesis)
    return len(cells) > 1 and len({cell.group for cell in cells}) == 1


def has_dealt_cells(design: Design, hypothesis: Hypothesis) -> bool:
    """Return whether `assign` gives some of its cells other items than the rest."""
    return len({cell.group[1:] for cell in cells_of(design, hypothesis)}) > 1


def trials_per_item(design: Design, arm: Arm) -> int:
    """Return how many trials an arm has on each of its items."""
    inside = design.levels_in(arm)
    shares = prod(inside.get(factor, 1) for factor in design.assigned)
    return design.repeats * prod(inside.values()) // max(1, shares)


def is_balanced(design: Design, hypothesis: Hypothesis, baselines: Mapping[str, Design]) -> bool:
    """Return whether each arm averages as many trials on an item, as exchangeable arms do."""
    counts = {
        trials_per_item(source, arm)
        for arm in hypothesis.arms.values()
        if (source := baselines.get(str(arm[STAGE])) if STAGE in arm else design)
    }
    return len(counts) == 1


def default_test(design: Design, hypothesis: Hypothesis, metric: Metric, balanced: bool) -> Test:
    if metric.jackknifed or len({cell.group for cell in cells_of(design, hypothesis)}) > 1:
        return "t"
    if hypothesis.has_threshold:
        return bound_test(metric)
    return "sign-flip" if balanced and not hypothesis.interaction else "t"


def bound_test(metric: Metric) -> Test:
    """Return the test for a margin, a one-arm claim or a side condition."""
    return "bounded" if metric.limits and not metric.jackknifed else "t"


def design_faults(design: Design) -> Iterator[str]:
    """Yield the ways in which the keys of statistics method 2 do not fit the rest of a design."""
    factors, unit = design.factors, design.analysis.unit
    for name, metric in design.metrics.items():
        if fault := metric.fault():
            yield f"metrics.{name}: {fault}"
        if any(design.metrics[one].corpus for one in metric.of if one in design.metrics):
            yield f"metrics.{name}: of: name metrics that trials report, and no corpus metric"
    for factor in design.assigned:
        if factor not in factors or factor == unit:
            yield f"assign: no factor {factor!r}{choices(factor, factors.keys() - {unit})}"
    if unit is not None and unit not in (known := [*factors, REPEAT]):
        yield f"analysis.unit: no factor {unit!r}{choices(unit, known)}"
    for rule in design.analysis.exclude:
        if rule.unless and design.inputs_of(rule.unless.metric) != [rule.unless.metric]:
            yield f"analysis.exclude: no single trial has a value of {rule.unless.metric!r}"
    if design.replication_of == design.stage:
        yield "replication_of: name the earlier stage, and not this one"


def contrast_faults(design: Design, hypothesis: Hypothesis) -> Iterator[str]:
    """Yield the ways in which a hypothesis makes no contrast."""
    if len(hypothesis.interaction) > 1:
        yield "interaction: name one factor"
    for factor, levels in hypothesis.interaction.items():
        known = {text_of(level) for level in design.factors.get(factor, ())}
        if len(levels) != 2 or len(known.intersection(map(text_of, levels))) != 2:
            hint = "" if known else choices(factor, design.factors)
            yield f"interaction: give a factor and two of its levels{hint}"
            return
        if any(factor in arm for arm in hypothesis.arms.values()):
            yield f"interaction: its arms already give a level of {factor!r}"
    if hypothesis.against is not None:
        if hypothesis.control or hypothesis.interaction or hypothesis.paired is not None:
            yield "`against` is for one arm, so leave out control, interaction and paired"
        if any(side.of == "control" for side in hypothesis.side_conditions):
            yield "a side condition names the control, and with `against` there is none"
    if hypothesis.baselines:
        if hypothesis.interaction or hypothesis.paired is False:
            yield "an earlier stage is compared item by item, with no interaction or paired = false"
        return
    cells = cells_of(design, hypothesis)
    if len({frozenset(cell.arm.keys() & set(design.assigned)) for cell in cells}) > 1:
        yield "give a level of an assigned factor in both arms, or in neither"
    if hypothesis.paired and not is_paired(design, hypothesis):
        yield "paired: `assign` gives its arms different items"


def faults_of_test(
    design: Design, hypothesis: Hypothesis, test: Test, metrics: Mapping[str, Metric]
) -> Iterator[str]:
    """Yield the reasons for which a test cannot be computed. `metrics` has those that it uses."""
    name, metric = hypothesis.metric, metrics[hypothesis.metric]
    groups = {cell.group for cell in cells_of(design, hypothesis)}
    if test != "t" and metric.jackknifed:
        yield f'test: a corpus metric such as {name!r} takes "t"'
    elif test == "bounded" and metric.limits is None:
        yield f'test: "bounded" needs a range, as in [metrics.{name}] range = [0, 1]'
    elif test == "sign-flip" and len(groups) > 1:
        yield 'test: "sign-flip" needs paired arms'
    constants = [(name, hypothesis.against)]
    constants += [
        (s.metric, b) for s in hypothesis.side_conditions for b in (s.at_least, s.at_most)
    ]
    for used, constant in constants:
        if constant is not None and constant <= 0 and metrics[used].scale == "log":
            yield f"{used!r} is on a log scale, so compare it with a number above 0"
    for k in filter(None, (table.k for table in metrics.values())):
        own = (arm for arm in hypothesis.arms.values() if STAGE not in arm)
        if k > (fewest := min(trials_per_item(design, arm) for arm in own)):
            yield f"pass@{k} needs {k} trials of each item, and it has {fewest}"
