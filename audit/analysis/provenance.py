"""From a reported number to its trials: selections, made from trials and resolved to them."""

from collections import defaultdict
from collections.abc import Iterable
from functools import partial

from ledger import InputError
from ledger.audit.analysis.confirmatory import ArmTrials
from ledger.audit.analysis.decisions import HypothesisResult
from ledger.audit.analysis.exploration import Contrast, selected_items
from ledger.audit.analysis.sample import ArmSample, PairedSample
from ledger.audit.statistics.exact import tidy
from ledger.audit.tables import Row, Table, TrialSelection
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.design.hypotheses import STAGE, Arm
from ledger.stages.design.items import matches
from ledger.stages.design.schema import Condition
from ledger.stages.events.history import History, Stage, Version
from ledger.stages.inputs.toml import text_of

_Box = tuple[frozenset[str], ...]  # some items, some repeats, and some levels of each factor


def of_trials(stage: Stage, trials: Iterable[str]) -> list[TrialSelection]:
    """Return a few selections that together hold exactly the trials with these ids."""
    left, found = set(trials), []
    for version in reversed(stage.versions):
        if not left:
            break
        plan = version.frozen.trials
        planned = [plan[name] for name in left if name in plan]
        left.difference_update(trial.id for trial in planned)
        found += _cover(stage, version.frozen, planned)
    return found


def of_condition(condition: Condition) -> list[TrialSelection]:
    """Select all of the analysed stage's trials in one condition."""
    return [TrialSelection(levels=_levels(condition))]


def of_result(stage: Stage, result: HypothesisResult) -> dict[str, list[TrialSelection]]:
    """Select each arm's planned trials, including the failed, missing and excluded ones."""
    frozen = stage.versions[result.version - 1].frozen
    if isinstance(result, Contrast):
        kept = selected_items(frozen, result.where)
    else:
        by_id = {hypothesis.id: hypothesis for hypothesis in frozen.design.hypotheses}
        where = (by_id.get(result.id) or by_id[result.id.rpartition("@")[0]]).where
        kept = {item.id for item in frozen.roster if matches(item.labels, where)}

    def side(arm: Arm) -> list[TrialSelection]:
        if STAGE in arm:  # which may have items that this stage lacks
            manifest = frozen.manifest.baselines[name := str(arm[STAGE])]
            return [TrialSelection(name, _levels(arm), sorted(kept), None, manifest)]
        items = sorted(kept) if len(kept) < len(frozen.roster) else None
        return [TrialSelection(stage.name, _levels(arm), items, None, _manifest(stage, frozen))]

    return {"treatment": side(result.treatment), "control": side(result.control)}


def cluster_rows(history: History, stage: Stage, result: HypothesisResult) -> Table:
    frozen = stage.versions[result.version - 1].frozen
    sides = [side_of(history, stage, one) for (one,) in of_result(stage, result).values()]
    samples = [ArmSample.of(frozen, side.stage, side.trials) for side in sides]
    paired = PairedSample.of(frozen, samples[0], samples[1], result.metric)
    both = set.intersection(*(set(sample.item_means(result.metric)) for sample in samples))
    clusters = {item.id: item.cluster for item in frozen.roster if item.id in both}
    used: defaultdict[str, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for arm, side in enumerate(sides):
        for trial in side.on(both).trials:
            used[clusters[trial.item.id]][arm].append(trial.id)
    rows: list[Row] = []
    values = paired.treatment, paired.control, paired.difference
    for name, treatment, control, difference in zip(sorted(used), *values, strict=True):
        arms = (of_trials(side.stage, ids) for side, ids in zip(sides, used[name], strict=True))
        cells = tidy(treatment), tidy(control), difference
        rows.append(([name, *cells], [one for arm in arms for one in arm]))
    columns = ["Cluster", "Treatment", "Control", "Difference"]
    note = "Of the items with a value in both arms. The estimate is the mean of the differences."
    return Table.of("clusters", f"{result.id} by cluster", columns, rows, note, detail=True)


def side_of(history: History, analysed: Stage, selection: TrialSelection) -> ArmTrials:
    """Return the selected trials, with the stage that has their outcomes."""
    stage = history.stage(selection.stage) if selection.stage else analysed
    version = _version(stage, selection.manifest)
    trials = version.frozen.trials_in(partial(has_levels, selection.levels))
    if selection.repeats is not None:
        trials = [trial for trial in trials if trial.repeat in selection.repeats]
    side = ArmTrials(stage, version, trials)
    return side if selection.items is None else side.on(set(selection.items))


def has_levels(levels: dict[str, list[str]], condition: Condition) -> bool:
    return all(f in condition and text_of(condition[f]) in some for f, some in levels.items())


def _version(stage: Stage, manifest: str | None) -> Version:
    for version in reversed(stage.versions):
        if manifest in (None, version.frozen.ref):
            return version
    raise InputError(f"stage {stage.name} has no version with the manifest {manifest}")


def _manifest(stage: Stage, frozen: FrozenDesign) -> str | None:
    return None if frozen.ref == stage.frozen.ref else frozen.ref


def _levels(arm: Arm) -> dict[str, list[str]]:
    return {factor: [text_of(level)] for factor, level in arm.items() if factor != STAGE}


def _cover(stage: Stage, frozen: FrozenDesign, trials: Iterable[Trial]) -> list[TrialSelection]:
    """Describe trials as few selections, by joining those that differ on only one axis."""
    factors = frozen.design.factors
    cells = defaultdict(set)
    for trial in trials:
        levels = (text_of(trial.condition[factor]) for factor in factors)
        cells[str(trial.repeat), *levels].add(trial.item.id)
    boxes: list[_Box] = [
        (frozenset(items), *(frozenset([value]) for value in cell)) for cell, items in cells.items()
    ]
    for axis in range(1, len(factors) + 2):
        joined: defaultdict[_Box, frozenset[str]] = defaultdict(frozenset)
        for box in boxes:
            joined[box[:axis] + box[axis + 1 :]] |= box[axis]
        boxes = [(*rest[:axis], values, *rest[axis:]) for rest, values in joined.items()]
    selections = []
    for items, repeats, *chosen in sorted([sorted(axis) for axis in box] for box in boxes):
        axes = zip(factors, chosen, strict=True)
        narrowed = {factor: some for factor, some in axes if len(some) < len(factors[factor])}
        listed = items if len(items) < len(frozen.roster) else None
        numbers = sorted(map(int, repeats)) if len(repeats) < frozen.design.repeats else None
        manifest = _manifest(stage, frozen)
        selections.append(TrialSelection(stage.name, narrowed, listed, numbers, manifest))
    return selections
