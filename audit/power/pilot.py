"""The noise that a pilot stage showed, from which to forecast a later stage's power."""

from copy import copy

from ledger import InputError
from ledger.audit.statistics.scenarios import GroupLayout, PilotScenario
from ledger.audit.tables import count
from ledger.audit.verdicts.arms import ArmSample
from ledger.audit.verdicts.claims import unit_name
from ledger.audit.verdicts.reported import FrozenHypothesis
from ledger.audit.verdicts.sample import ContrastSample
from ledger.stages.design.contrasts import cells_of
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import Hypothesis
from ledger.stages.design.metrics import Range
from ledger.stages.design.schema import Design
from ledger.stages.events.history import History

LARGEST_DIFFERENCE = 1e100  # squares of it, summed over clusters, are still finite


def pilot_scenario(
    history: History,
    name: str,
    frozen: FrozenDesign,
    hypothesis: Hypothesis,
    groups: tuple[GroupLayout, ...],
) -> PilotScenario:
    """Return the pilot's values, as `frozen` would measure and group them.

    Raises InputError if the pilot cannot say how they vary.
    """
    stage, place = history.stage(name), f"--pilot {name}, for {hypothesis.id}"
    contrast = _as_in_pilot(stage.frozen.design, hypothesis, place)
    claim = FrozenHypothesis.of(history, stage, stage.versions[-1], contrast).at_end()
    rules, cells = _measured_as(frozen, stage.frozen), cells_of(frozen.design, hypothesis)
    if len(cells) != len(claim.cells):
        raise InputError(f"{place}: the pilot's {contrast.id} has other arms; give --sd or --rate")
    pairs, samples = list(zip(cells, claim.cells.items(), strict=True)), []
    for key in dict.fromkeys(cell.group for cell in cells):
        arms = [
            (c, ArmSample.of(rules, a.stage, a.trials)) for c, (_, a) in pairs if c.group == key
        ]
        samples.append(ContrastSample(rules, arms, hypothesis.metric))
    seen = tuple(tuple(sample.groups[0].values) for sample in samples)
    if (fewest := min(map(len, seen))) < 2:
        where = "both arms" if len(seen) == 1 < len(cells) else "an arm"
        raise InputError(
            f"{place}: {count(fewest, unit_name(frozen))} with {hypothesis.metric!r} in {where}, "
            "and a spread takes 2; run the pilot, or give --sd or --rate"
        )
    largest = max(abs(value) for values in seen for value in values)
    widest = max(max(values) - min(values) for values in seen)
    if largest > LARGEST_DIFFERENCE or widest <= max(1e-13 * largest, 1 / LARGEST_DIFFERENCE):
        raise InputError(f"{place}: its differences show no usable spread; give --sd or --rate")
    metric, ends = frozen.metric(hypothesis.metric), _two_values(samples)
    # A pseudo-value of the jackknife can lie outside the metric's range.
    return PilotScenario(groups, seen, None if metric.jackknifed else metric.limits or ends, ends)


def _measured_as(frozen: FrozenDesign, pilot: FrozenDesign) -> FrozenDesign:
    """Return the pilot's design with the later one's metrics and units."""
    design, rules = pilot.design, copy(pilot)
    units = {key: getattr(frozen.design.analysis, key) for key in ("unit", "weight")}
    metrics = {name: frozen.metric(name) for name in (*design.metrics, *frozen.design.metrics)}
    analysis = design.analysis.model_copy(update=units)
    rules.design = design.model_copy(update={"metrics": metrics, "analysis": analysis})
    return rules


def _two_values(samples: list[ContrastSample]) -> Range | None:
    """Return the ends by which a verdict would guard a t test on these trials, if any."""
    columns = (c for s in samples for _, arm in s.cells for c in arm.values(s.name).columns)
    seen = {value for column in columns for values in column.values() for value in values}
    if seen <= {0, 1}:
        return 0, 1
    return (min(seen), max(seen)) if len(seen) == 2 and not samples[0].metric.jackknifed else None


def _as_in_pilot(pilot: Design, hypothesis: Hypothesis, place: str) -> Hypothesis:
    """The same contrast if the pilot has it, or else the pilot's own of that id and metric."""
    try:
        if hypothesis.baselines:
            raise ValueError(f"{place}: it compares two stages")
        for arm in hypothesis.arms.values():
            pilot.check_arm(arm, place)
        for factor, levels in hypothesis.interaction.items():
            for level in levels:
                pilot.check_arm({factor: level}, place)
        for column in sorted(hypothesis.where.keys() - set(pilot.label_columns)):
            raise ValueError(f"{place}: the pilot froze no subset by {column!r}")
    except ValueError as error:
        for own in pilot.hypotheses:
            if (own.id, own.metric) == (hypothesis.id, hypothesis.metric):
                return own
        raise InputError(
            f"{error}. Use the id and metric of one of the pilot's hypotheses, or give --sd"
        ) from None
    return hypothesis
