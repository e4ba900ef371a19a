"""The units that a design plans for a hypothesis, and the trials in each."""

from collections import Counter

from ledger.audit.confirmatory.item_history import items_of
from ledger.audit.statistics.scenarios import GroupLayout
from ledger.audit.verdicts.arms import Slot
from ledger.stages.design.contrasts import ContrastCell, cells_of, trials_per_item
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.hypotheses import STAGE, Hypothesis
from ledger.stages.design.schema import in_arm
from ledger.stages.events.history import History


def layout_of(
    frozen: FrozenDesign, hypothesis: Hypothesis, history: History | None
) -> tuple[GroupLayout, ...]:
    """Return each independent group, on the items that all of its cells have."""
    cells = cells_of(frozen.design, hypothesis)
    items, groups = items_of(frozen, hypothesis.where), []
    weighted = frozen.weighs_units(hypothesis.metric)
    for key in dict.fromkeys(cell.group for cell in cells):
        own = [cell for cell in cells if cell.group == key]
        # A draft may name a stage that is not frozen yet. Its arm is taken to be like the other.
        known = [cell for cell in own if frozen.manifest.baselines or STAGE not in cell.arm]
        found = (_slots(frozen, c if c in known else known[0], items, history) for c in own)
        slots, trials = zip(*found, strict=True)
        sizes = Counter(unit for unit, _ in set.intersection(*slots)).values()
        groups.append(
            GroupLayout(tuple(sorted(sizes)), tuple(c.sign for c in own), trials, weighted)
        )
    return tuple(groups)


def _slots(
    frozen: FrozenDesign, cell: ContrastCell, items: frozenset[str], history: History | None
) -> tuple[set[Slot], int]:
    """Return a cell's pairs of a unit and an item, and how many trials each has."""
    source = frozen
    if STAGE in cell.arm:
        assert history is not None
        source = history.baseline(frozen, str(cell.arm[STAGE])).frozen
    if frozen.design.analysis.unit is None and not source.design.assigned:  # no need for the plan
        slots = {(frozen.clusters[item], item) for item in items & source.clusters.keys()}
        return slots, max(1, trials_per_item(source.design, cell.arm))
    trials = source.trials_in(lambda condition: in_arm(condition, cell.arm))
    counts = Counter((frozen.unit_of(t), t.item.id) for t in trials if t.item.id in items)
    return set(counts), min(counts.values(), default=1)
