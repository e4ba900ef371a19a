"""Views of a study: the values that its pages show and that are costly to compute."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ledger.audit.agent.runs import ClassifiedRun, disputes, observed_runs, runs_of
from ledger.audit.agent.summary import By, ModeSummary, RunCounts
from ledger.audit.analysis import provenance, summary, timeline
from ledger.audit.analysis.accounting import status_of
from ledger.audit.analysis.decisions import HypothesisResult
from ledger.audit.analysis.stage import Analysis, analyze, means_table
from ledger.audit.figures import Figure
from ledger.audit.tables import Table, TrialSelection
from ledger.audit.verify.auditor import auditor_of
from ledger.audit.verify.study import VerifiedStudy
from ledger.blobs import Ref, Seal
from ledger.stages.design.changes import Change, changes
from ledger.stages.design.frozen import Trial
from ledger.stages.events.history import History, Stage, Version


@dataclass(frozen=True)
class FreezeView:
    """One version of a stage: what was frozen, and the trials that it plans."""

    event: int
    time: str
    manifest: Ref
    design: Ref
    plan: Ref | None  # the prose
    files: list[tuple[str, Ref]]
    changes: list[Change]  # since the version before
    first_start: int | None  # of any trial, after this freeze
    items: dict[str, int]  # the place of each in the roster
    trials: list[Trial]  # item by item, each with the same conditions and repeats in one order
    statuses: list[str]  # of those trials

    def places(self, selection: TrialSelection) -> Iterable[int]:
        """Return the indices in `trials` of the selected trials."""
        width = len(self.trials) // len(self.items)
        offsets = [
            offset
            for offset, trial in enumerate(self.trials[:width])
            if selection.repeats is None or trial.repeat in selection.repeats
            if provenance.has_levels(selection.levels, trial.condition)
        ]
        named = self.items if selection.items is None else selection.items
        starts = [self.items[item] * width for item in named if item in self.items]
        return (start + offset for start in starts for offset in offsets)


@dataclass(frozen=True)
class HypothesisView:
    result: HypothesisResult
    arms: dict[str, list[TrialSelection]]
    clusters: Table


@dataclass(frozen=True)
class ModesView:
    """The failure modes of some runs."""

    all: RunCounts
    solved: RunCounts
    unsolved: RunCounts
    groups: dict[By, dict[str, RunCounts]]
    disputed: dict[str, int]
    tables: dict[str, Table]

    @classmethod
    def of(cls, runs: Iterable[ClassifiedRun], disputed: dict[str, int]) -> "ModesView | None":
        tally = ModeSummary(runs)
        if not tally.all.runs:
            return None
        return cls(
            tally.all,
            tally.by_outcome[True],
            tally.by_outcome[False],
            {"model": tally.groups("model"), "tier": tally.groups("tier")},
            disputed,
            {table.name: table for table in tally.tables(disputed)},
        )


@dataclass(frozen=True)
class StageView:
    analysis: Analysis
    freezes: list[FreezeView]
    hypotheses: dict[str, HypothesisView]
    tables: dict[str, Table]  # by a name that no other has
    figures: Sequence[Figure]
    timeline: list[timeline.TimelineEntry]
    modes: ModesView | None
    sealed: bool
    basis: object  # equal for as long as all of the above would be

    @classmethod
    def of(cls, study: VerifiedStudy, stage: Stage, basis: object) -> "StageView":
        history, analysis = study.history, analyze(study, stage.name)
        figures: Sequence[Figure] = []
        modes = None
        if analysis.protocol == "agent":  # its bars are drawn from `modes`, as links
            modes = ModesView.of(runs_of(stage), disputes(history, stage))
        elif not stage.unavailable:
            figures = auditor_of(stage).figures(history, stage)
        hypotheses = {
            result.id: HypothesisView(
                result,
                provenance.of_result(stage, result),
                provenance.cluster_rows(history, stage, result),
            )
            for result in analysis.hypotheses
        }
        return cls(
            analysis,
            [_freeze(stage, version) for version in stage.versions],
            hypotheses,
            _tables(analysis),
            figures,
            timeline.timeline_entries(history, stage),
            modes,
            stage.sealed,
            basis,
        )


@dataclass(frozen=True)
class StudyView:
    size: int  # of the log when this was worked out
    stages: dict[str, StageView]
    observed: ModesView | None
    seals: list[Seal]  # only those whose keys are in the log
    observed_basis: object

    @classmethod
    def of(cls, study: VerifiedStudy, earlier: "StudyView | None") -> "StudyView":
        """Compute the view, reusing what has not changed since the `earlier` view of this log."""
        history, stages = study.history, {}
        for name, stage in history.stages.items():
            basis, old = _basis(history, stage), earlier.stages.get(name) if earlier else None
            stages[name] = old if old and old.basis == basis else StageView.of(study, stage, basis)
        disputed = disputes(history, None)
        seen = len(history.observations), history.readable(), disputed
        if earlier and earlier.observed_basis == seen:
            observed = earlier.observed
        else:
            observed = ModesView.of(observed_runs(history), disputed)
        revealed = (stage for stage in history.stages.values() if stage.revealed is not None)
        seals = [stage.frozen.seal for stage in revealed if stage.frozen.seal]
        return cls(history.log.size, stages, observed, seals, seen)


def _freeze(stage: Stage, version: Version) -> FreezeView:
    frozen, manifest = version.frozen, version.frozen.manifest
    before = stage.versions[version.number - 2].frozen if version.number > 1 else None
    starts = (seq for starts in stage.starts.values() for seq in starts if seq > version.seq)
    return FreezeView(
        version.seq,
        version.event.time,
        frozen.ref,
        manifest.design,
        frozen.prose,
        [(frozen.name(path), file.ref) for path, file in manifest.files.items()],
        changes(before, frozen) if before else [],
        min(starts, default=None),
        {item.id: place for place, item in enumerate(frozen.roster)},
        list(frozen.trials.values()),
        [status_of(stage, name) for name in frozen.trials],
    )


def _tables(analysis: Analysis) -> dict[str, Table]:
    found = [summary.accounting_table(analysis), summary.models_table(analysis), *analysis.tables]
    if all(table.name != "means" for table in found):
        found.append(means_table(analysis.means))
    named: dict[str, Table] = {}
    for place, table in enumerate(found):
        named[f"{table.name}-{place}" if table.name in named else table.name] = table
    return named


def _basis(history: History, stage: Stage) -> object:
    """Return a value that changes whenever the stage's view would.

    That view reads earlier stages, and any stage that may run one of its trials first.
    """
    unstarted = any(not v.frozen.trials.keys() <= stage.starts.keys() for v in stage.versions)
    read = [
        other
        for other in history.stages.values()
        if unstarted or other.versions[0].seq <= stage.versions[-1].seq
    ]
    flags = [(flag.raised.seq, flag.resolved is None) for flag in history.flags_on(stage.name)]
    first = history.log.hash(stage.versions[-1].seq)
    return first, list(map(_progress, read)), flags, len(history.upkeep), history.readable()


def _progress(stage: Stage) -> tuple[int, ...]:
    """Return counts of which one grows with each event that an analysis reads."""
    parts = stage.versions, stage.outcomes, stage.effects, stage.runs, stage.deviations
    calls = sum(use.requests + use.errors.total() for use in stage.calls.usage.values())
    return *map(len, parts), len(stage.imports), sum(map(len, stage.starts.values())), calls
