"""What a freeze can already say of each hypothesis: its test, and the most that it can show."""

from collections import Counter
from copy import copy

from ledger.audit.confirmatory.doubts import design_doubts, doubts
from ledger.audit.confirmatory.item_history import ItemHistory, stated_in
from ledger.audit.confirmatory.layout import layout_of
from ledger.audit.statistics import signflip
from ledger.audit.statistics.inference import smallest_p
from ledger.audit.tables import count, number
from ledger.audit.verdicts import claims
from ledger.audit.verdicts.results import HypothesisPlan
from ledger.stages.design.contrasts import cells_of
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import Hypothesis
from ledger.stages.design.looks import ALPHA_SHARES, LAST_LOOK
from ledger.stages.design.metrics import Range
from ledger.stages.events.history import History
from ledger.stages.events.stage import Logged, Stage, Version

_MOST_NEEDED = 2**14  # units, in the search for enough


def planned_tests(frozen: FrozenDesign, history: History | None) -> list[HypothesisPlan]:
    design, plans = frozen.design, []
    family_sizes = Counter(hypothesis.family for hypothesis in design.hypotheses)
    for h in design.hypotheses:
        sizes = [len(group.sizes) for group in layout_of(frozen, h, history)]
        members = family_sizes[h.family]
        alpha, smallest = design.family(h.family).alpha, _smallest_p(frozen, h, sizes)
        alpha *= ALPHA_SHARES[LAST_LOOK] if design.analysis.stop_early else 1
        warning, units = None, claims.unit_name(frozen)
        if members * smallest >= alpha:
            needed = _needed(frozen, h, len(sizes), alpha / members)
            warning = (
                f"{h.id} has too few {units}s to reach alpha = {alpha:g}: with "
                f"{count(sum(sizes), units)} and a family of {members}, the best adjusted p is "
                f"{number(min(members * smallest, 1.0))}. "
                + (f"It needs at least {needed:,}." if needed else "No number of them is enough.")
            )
        about = h.id, frozen.test(h), claims.assumption(frozen, h)
        plans.append(HypothesisPlan(*about, sum(sizes), smallest, warning))
    return plans


def frozen_doubts(history: History, stage: Stage) -> dict[str, str]:
    """Return why each hypothesis of a frozen stage is not confirmatory, as far as is known yet."""
    seen = ItemHistory(history)
    found = {
        claim.hypothesis.id: "; ".join(doubts(seen, claim)[0])
        for claim in stated_in(seen, stage.name)
        if not claim.superseded and claim.frozen.design.family(claim.hypothesis.family).confirmatory
    }
    return {name: reasons for name, reasons in found.items() if reasons}


def draft_doubts(history: History | None, frozen: FrozenDesign) -> dict[str, str]:
    """Return why each hypothesis would not be confirmatory, if the design were frozen now."""
    design = frozen.design
    if history and (supposed := _as_if_frozen(history, frozen)):
        return frozen_doubts(supposed, supposed.stages[frozen.stage])
    found = {
        h.id: "; ".join(doubt.message for doubt in design_doubts(frozen, h))
        for h in design.hypotheses
        if design.family(h.family).confirmatory
    }
    return {name: reasons for name, reasons in found.items() if reasons}


def _as_if_frozen(history: History, frozen: FrozenDesign) -> History | None:
    """Return the history with this freeze at its end, or None if the log has nothing to add.

    What an amendment of a started stage costs depends on what it keeps, and `amend` says that.
    """
    design, stages = frozen.design, history.stages
    if not stages or (frozen.stage in stages and stages[frozen.stage].starts):
        return None
    if design.replication_of not in (None, *stages):
        return None
    if frozen.manifest.baselines.keys() != set(design.baselines):  # they are not all ready
        return None
    if frozen.stage in stages and stages[frozen.stage].frozen.ref == frozen.ref:
        return history
    last = history.versions()[-1].event  # with no results, only the place of the event matters
    version = Version(1, Logged(history.log.size, last.time, last.record, {}), frozen)
    supposed = copy(history)
    supposed.stages = stages | {frozen.stage: Stage(frozen.stage, b"", [version])}
    return supposed


def _smallest_p(frozen: FrozenDesign, hypothesis: Hypothesis, sizes: list[int]) -> float:
    if frozen.method == 1:
        return signflip.smallest_p(sum(sizes))
    metric, cells = frozen.metric(hypothesis.metric), cells_of(frozen.design, hypothesis)
    groups = dict.fromkeys(cell.group for cell in cells)
    ranges: list[Range | None] = [
        claims.contrast_range([cell for cell in cells if cell.group == group], metric.limits)
        for group in groups
    ]
    floor = len(groups) == 1 and not hypothesis.has_threshold
    claim = claims.claim_of(hypothesis, metric)
    return smallest_p(frozen.test(hypothesis), claim, sizes, ranges, floor)


def _needed(frozen: FrozenDesign, hypothesis: Hypothesis, groups: int, level: float) -> int | None:
    """Return the fewest units, in equal groups, with which p can be below `level`."""
    too_few, enough = 0, 1
    while _smallest_p(frozen, hypothesis, [enough] * groups) >= level:
        too_few, enough = enough, 2 * enough
        if enough > _MOST_NEEDED:
            return None
    while (middle := (too_few + enough) // 2) > too_few:
        passes = _smallest_p(frozen, hypothesis, [middle] * groups) < level
        too_few, enough = (too_few, middle) if passes else (middle, enough)
    return enough * groups
