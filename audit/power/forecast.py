"""What a design can hope to find, before any trial."""

import math
from collections import Counter
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
from msgspec import Struct, structs

from ledger import InputError
from ledger.audit.confirmatory.layout import layout_of
from ledger.audit.confirmatory.planned import planned_tests
from ledger.audit.power import notes
from ledger.audit.power.prospects import PowerAssumptions, Prospect, Simulator, scenario_of
from ledger.audit.statistics.batches import STUDIES, Mask, stream
from ledger.audit.statistics.exact import tidy
from ledger.audit.statistics.scenarios import PilotScenario, SpreadScenario
from ledger.audit.statistics.simulation import PlannedTest, stopping_looks
from ledger.audit.tables import Cell, Table
from ledger.audit.verdicts.claims import unit_name
from ledger.audit.verify.study import VerifiedStudy
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.looks import ALPHA_SHARES, LAST_LOOK
from ledger.stages.result import Result

# Pearson and Tukey's three quantiles, whose weighted sum stands for a mean over the distribution.
_SPREADS = {0.95: 0.185, 0.5: 0.63, 0.05: 0.185}


class HypothesisPower(Struct, frozen=True, kw_only=True):
    """One hypothesis's chances. Effects are treatment minus control, or ratios on a log scale."""

    id: str
    direction: str
    margin: float | None
    clusters: int  # or other units, in all independent groups
    level: float  # alpha / the size of its family
    sd: float | None = None
    effect: float | None = None
    power: float | None = None
    detectable_effect: float | None = None  # None if no effect reaches the target
    test: str
    unit: str
    scale: str
    against: float | None
    false_support: float | None = None  # at the boundary of the null
    # These allow for a pilot's uncertainty. The ranges are of 90%.
    expected_power: float | None = None
    power_range: tuple[float, float] | None = None
    detectable_range: tuple[float | None, float | None] | None = None  # if no effect was given


class PowerForecast(Result, frozen=True):
    stage: str
    target_power: float
    simulations: int
    hypotheses: list[HypothesisPower]
    assumptions: list[str]
    left_out: list[str]
    warnings: list[str]
    trials_saved: float | None = None  # the share that an early stop is expected to save

    def table(self) -> Table:
        cells = [self._cells(h) for h in self.hypotheses]
        columns = list(dict.fromkeys(column for row in cells for column in row))
        note = "Effects are treatment minus control"
        note += ", or the constant" * any(h.against is not None for h in self.hypotheses)
        note += "; those marked x are ratios" * any(h.scale == "log" for h in self.hypotheses)
        note += (
            ". False support is the chance of support where the claim is only just false. Each "
            f"figure is from {self.simulations:,} simulated studies, so a power's standard error "
            f"is at most {0.5 / math.sqrt(self.simulations):.3f}."
        )
        if self.trials_saved is not None:
            note += f" Stopping early is expected to save {self.trials_saved:.0%} of the trials."
        rows = [[row.get(column) for column in columns] for row in cells]
        return Table("power", f"Power of stage {self.stage}", columns, rows, note)

    def _cells(self, h: HypothesisPower) -> dict[str, Cell]:
        def effect(value: float | None) -> str | None:
            # Three decimals would leave a small effect with one digit.
            return (
                None if value is None else f"{value:.4g}x" if h.scale == "log" else f"{value:.3g}"
            )

        cells: dict[str, Cell] = {
            "Hypothesis": h.id,
            "Direction": h.direction,
            "Test": h.test,
            "Clusters" if h.unit == "cluster" else "Units": h.clusters,
            "Level": f"{h.level:.3g}",
            "Effect": effect(h.effect),
            "Power": h.power,
            "False support": h.false_support,
            f"Detectable at {100 * self.target_power:g}%": effect(h.detectable_effect),
        }
        if h.power_range:
            cells["Expected power"] = h.expected_power
            cells["90% range"] = "{:.2f} to {:.2f}".format(*h.power_range)
        if h.detectable_range:
            cells["90% range"] = " to ".join(effect(end) or "none" for end in h.detectable_range)
        return cells


def forecast(
    frozen: FrozenDesign, asked: PowerAssumptions, study: VerifiedStudy | None = None
) -> PowerForecast:
    """Simulate every hypothesis. `study` is needed only for a pilot or a baseline."""
    design, history = frozen.design, study.history if study else None
    if not design.hypotheses:
        raise InputError(f"stage {frozen.stage} has no [[hypotheses]], so it has no test to power")
    family_sizes = Counter(hypothesis.family for hypothesis in design.hypotheses)
    # Hypotheses of the same shape share their studies.
    simulate = cast(Simulator, cache(PlannedTest.simulate))
    rows, prospects, refusals = {}, [], []
    for h in design.hypotheses:
        groups = layout_of(frozen, h, history)
        level = design.family(h.family).alpha / family_sizes[h.family]
        rows[h.id] = HypothesisPower(
            id=h.id,
            direction=h.direction,
            margin=h.margin,
            clusters=sum(len(group.sizes) for group in groups),
            level=level,
            test=frozen.test(h),
            unit=unit_name(frozen),
            scale=frozen.metric(h.metric).scale,
            against=h.against,
        )
        try:
            scenario = scenario_of(frozen, h, groups, asked, history)
        except InputError as refusal:
            refusals.append(refusal)
        else:
            prospects.append(Prospect(frozen, h, level, scenario, simulate))
    if asked.pilot is not None and not prospects:
        raise refusals[0]
    saved, warnings = (
        None,
        [plan.warning for plan in planned_tests(frozen, history) if plan.warning],
    )
    if design.baselines and not frozen.manifest.baselines:
        warnings.append(
            "The earlier stages that it names are not all ready, so an arm from one is taken to "
            "have the other arm's items and trials."
        )
    if design.analysis.stop_early:
        prospects, saved = _with_early_stop(frozen, prospects, asked.effect)
    for prospect in prospects:
        name = prospect.hypothesis.id
        rows[name] = row = _filled(rows[name], prospect, asked)
        warnings += notes.warnings(prospect, asked, row.detectable_effect, row.false_support)
    return PowerForecast(
        frozen.stage,
        asked.power,
        STUDIES,
        list(rows.values()),
        list(dict.fromkeys(notes.assumptions(frozen, prospects, asked))),
        [*(f"{refusal}." for refusal in refusals), *notes.left_out(design)],
        warnings,
        saved,
    )


def _mean(prospect: Prospect, effect: float | None) -> float | None:
    """Return the mean to simulate, or None if no effect was given or it cannot happen."""
    mean = None if effect is None else prospect.mean_at(effect)
    return mean if mean is not None and prospect.is_possible(mean) else None


def _filled(row: HypothesisPower, prospect: Prospect, asked: PowerAssumptions) -> HypothesisPower:
    scenario, mean = prospect.scenario, _mean(prospect, asked.effect)
    row = structs.replace(
        row,
        sd=tidy(scenario.sd) if isinstance(scenario, PilotScenario | SpreadScenario) else None,
        effect=None if asked.effect is None else prospect.effect_at(prospect.mean_at(asked.effect)),
        power=None if mean is None else prospect.power(mean),
        false_support=prospect.false_support(),
        detectable_effect=prospect.detectable(asked.power),
    )
    if not isinstance(scenario, PilotScenario):
        return row
    noisy, middling, quiet = (
        replace(prospect, scenario=replace(scenario, spread=scenario.spread_at(quantile)))
        for quantile in _SPREADS
    )
    if asked.effect is None:
        ends = quiet.detectable(asked.power), noisy.detectable(asked.power)
        return structs.replace(row, detectable_range=ends)
    if mean is None:
        return row
    powers = [each.power(mean) for each in (noisy, middling, quiet)]
    expected = round(float(np.dot(powers, list(_SPREADS.values()))), 4)
    return structs.replace(row, expected_power=expected, power_range=(min(powers), max(powers)))


def _with_early_stop(
    frozen: FrozenDesign, prospects: list[Prospect], effect: float | None
) -> tuple[list[Prospect], float | None]:
    """Tell each hypothesis when the others would let the stage stop, and return the share saved.

    All have the effect, independently. One that cannot be simulated at it never lets it stop.
    """
    design, passes = frozen.design, dict[str, Mask]()
    at_stake = {h.id for h in design.hypotheses if design.family(h.family).confirmatory}
    for prospect in prospects:
        if prospect.confirmatory and (mean := _mean(prospect, effect)) is not None:
            passes[prospect.hypothesis.id] = prospect.passes(mean)
    # Every hypothesis draws the same random numbers, so each is given an order of its own.
    orders = {h.id: stream(f"{design.seed} {h.id}").permutation(STUDIES) for h in design.hypotheses}
    failures = np.full((LAST_LOOK, STUDIES), len(at_stake) or 1)
    for name, passed in passes.items():
        failures -= passed[:, orders[name]]
    told = []
    for prospect in prospects:
        name = prospect.hypothesis.id
        own = ~passes[name] if name in passes else prospect.confirmatory
        told.append(replace(prospect, others=failures[:, np.argsort(orders[name])] == own))
    if effect is None or passes.keys() != at_stake:
        return told, None
    units = len(frozen.units) if design.analysis.unit else len(set(frozen.clusters.values()))
    unused = [1 - math.ceil(units * look / LAST_LOOK) / units for look in ALPHA_SHARES]
    return told, round(float(np.dot(stopping_looks(failures == 0).mean(axis=1), unused)), 4)
