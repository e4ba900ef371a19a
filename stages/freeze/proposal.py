"""From a design file in a working folder to the bytes that a freeze would store."""

import posixpath
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from math import prod
from pathlib import Path

import msgspec

from ledger import InputError
from ledger.blobs import Blob, Ref, Seal
from ledger.stages.components import labels_of, parse_versions, require_available
from ledger.stages.design.contrasts import default_test, is_balanced
from ledger.stages.design.frozen import FrozenDesign, resolved_metric
from ledger.stages.design.hypotheses import STAGE, Test
from ledger.stages.design.identity import canonical
from ledger.stages.design.invariants import broken_invariants
from ledger.stages.design.item_files import selected, selects_on_reading
from ledger.stages.design.items import Item
from ledger.stages.design.manifest import FrozenFile, Manifest, Methods, RosterEntry
from ledger.stages.design.metrics import Declared
from ledger.stages.design.schema import MOST_GROUPS, Design, describe, design_values
from ledger.stages.design.workload import Workload
from ledger.stages.events.history import History, Stage
from ledger.stages.freeze.script_files import take_script
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.rows import fold
from ledger.stages.inputs.text import choices, errors_at, read_bytes
from ledger.stages.inputs.toml import Defaults, read_toml, restore, validate
from ledger.stages.models.advice import model_faults, model_warnings
from ledger.strictjson import Json

# Gives the study's seal for a label: `Vault.seal`, or a throwaway for a dry run.
Sealer = Callable[[str], Seal]


@dataclass(frozen=True)
class Proposal:
    frozen: FrozenDesign
    blobs: dict[str, Blob]  # as the freeze event carries them
    notes: list[str]


def seal_label(stage: str) -> str:
    return f"stage {stage}"


def propose(path: Path, history: History | None, sealer: Sealer, *, dry: bool = False) -> Proposal:
    """Read and check a design and all that it names. Nothing is written, and nothing is run.

    A `dry` one is never frozen, so it may name stages that only the designs beside it describe.
    """
    text = read_bytes(path)
    source = DesignFolder(path)
    values = design_values(str(path), text, partial(source.take, key="models", shared=False))
    design = validate(Design, str(path), values)
    with errors_at(path):
        canonical(values)
    stages = history.stages if history else {}
    current = stages[design.stage].frozen if design.stage in stages else None
    defaults = current.manifest.defaults if current else _defaults(design)
    design = restore(Design, values, defaults)  # as every later reader will see it
    source.versions = versions = _versions(design, current, source)
    source.seed = design.seed
    for fault in model_faults(design.models, versions):
        raise source.error("models", fault)
    source.notes.extend(model_warnings(design.models, design.repeats, design.protocol.helpers()))
    labels = labels_of(versions)
    if current and current.versions == versions:
        labels = current.manifest.components  # so an unchanged format 1 manifest stays the same
    items, script = _gather(design, source)
    seal = sealer(seal_label(design.stage)) if source.withheld else None
    stored: dict[Ref, Blob] = {}

    def store(content: bytes, withheld: bool = False) -> Ref:
        blob = Blob.of(content, seal if withheld else None)
        return stored.setdefault(blob.ref, blob).ref

    folder = "/".join("_" * max((n.split("/").count("..") for n in source.taken), default=0))
    paths = {name: posixpath.normpath(posixpath.join(folder, name)) for name in source.taken}
    if len(set(paths.values())) < len(paths):
        raise source.error("files", "a folder named '_' above the design cannot be frozen")
    files = {}
    for name, content in source.taken.items():
        withheld = name in source.withheld
        fingerprint = Blob.of(content, sealer("fingerprints")).ref[-32:] if withheld else None
        ref = store(content, withheld)
        files[paths[name]] = FrozenFile(ref, name in source.shared, fingerprint)

    items_withheld = not source.withheld.isdisjoint(source.item_files)
    is_literal = source.item_files == [source.name(design.items.file or ".", "items.file")]
    lines = [msgspec.json.encode(dict(sorted(item.fields.items()))) for item in items]
    roster = [
        RosterEntry(
            item.id,
            item.cluster,
            Blob.of(line, seal if items_withheld else None).ref,
            item.labels(design.label_columns),
            [paths[name] for name in item.files],
            item.row,
        )
        for item, line in zip(items, lines, strict=True)
    ]
    with errors_at(path):
        design.split_by_columns([item.labels for item in roster])
        for fault in broken_invariants(design):
            raise InputError(fault)
    first_method = versions["statistics"] == 1
    declared = {} if first_method else design.protocol.declared_metrics(design.factors)
    unready = _unready(design, stages)
    early = dry and bool(unready) and unready <= stages.keys() | _stages_beside(path)
    if early:
        source.notes.append(f"It can be frozen only after {', '.join(sorted(unready))}.")
    for fault in [] if early else swapped_models(design, stages):
        raise source.error("models", fault)
    if design.replication_of and not early:
        _earlier(source, "replication_of", stages, design.replication_of)
    manifest = Manifest(
        stage=design.stage,
        methods=Methods.of(versions, design.protocol.kind),
        components=labels,
        defaults=defaults,
        tests={} if first_method else _tests(design, declared, defaults, stages),
        metrics=declared,
        design=store(text),
        spec=store(msgspec.json.encode(values)),
        roster=store(msgspec.json.encode(roster)),
        items=store(b"\n".join(lines), items_withheld),
        files=files,
        item_files=[] if is_literal else [paths[name] for name in source.item_files],
        script=[paths[name] for name in script],
        folder=folder or None,
        seal=seal.commitment if seal else None,
        builds_on={
            name: store(b"[]" if early else _finished_results(source, stages, name))
            for name in design.builds_on
        },
        baselines={} if early else _baselines(design, source, stages, items),
    )
    refs = {"manifest": store(manifest.encode())} | manifest.refs()
    with errors_at(path):
        frozen = FrozenDesign(refs["manifest"], lambda ref: stored[ref].stored, seal)
        if history is None:
            Workload().adding(frozen, {}, 0)
        elif current is None or current.ref != frozen.ref:
            history.workload_with(frozen)
    return Proposal(frozen, {name: stored[ref] for name, ref in refs.items()}, source.notes)


def results_of(stage: Stage) -> bytes:
    """Encode a finished stage's outcomes, for a later freeze to commit to."""
    rows = []
    for name, trial in stage.frozen.trials.items():
        if name in stage.not_needed:
            continue
        outcome = stage.outcomes[name].record
        place = {"item": trial.item.id, "condition": trial.condition, "repeat": trial.repeat}
        rows.append({"trial": name, **place, "status": outcome.status, "metrics": outcome.metrics})
    return msgspec.json.encode(rows)


def swapped_models(design: Design, stages: Mapping[str, Stage]) -> Iterator[str]:
    """Yield a fault for each label that named another model in a stage that is built on."""
    for name in set(design.protocol.earlier_stages()) & stages.keys():
        earlier = stages[name].frozen.design.models
        for label in sorted(design.models.keys() & earlier.keys()):
            now, then = design.models[label].identity, earlier[label].identity
            if any(now.get(key) != then.get(key) for key in ("api", "name", "base_url")):
                yield f"{label!r} is another model than it was in stage {name}"


def _defaults(design: Design) -> dict[str, dict[str, Json]]:
    task = design.protocol.TASK
    return design.defaults() | design.protocol.defaults() | (task.defaults() if task else {})


def _tests(
    design: Design, declared: Declared, defaults: Defaults, stages: Mapping[str, Stage]
) -> dict[str, Test]:
    """Return each hypothesis's test: the one that it names, or the default for its claim."""
    earlier, tests = {name: stage.frozen.design for name, stage in stages.items()}, {}
    for h in design.hypotheses:
        metric = resolved_metric(design, h.metric, declared, defaults)
        tests[h.id] = h.test or default_test(design, h, metric, is_balanced(design, h, earlier))
    return tests


def _versions(design: Design, current: FrozenDesign | None, source: DesignFolder) -> dict[str, int]:
    """Choose the components' versions. A new stage takes the newest.

    An amendment keeps those of `current`, the stage as it stands, as it does the defaults, so that
    upgrading the tool changes nothing about a study that is under way.
    """
    newest = design.newest_components()
    with errors_at(f"{source.design}: components", ValueError):
        pinned = parse_versions([*design.components, *design.protocol.pinned_components()])
    for name, version in pinned.items():
        if name not in newest:
            raise source.error("components", f"this design uses no {name!r}{choices(name, newest)}")
        if version > newest[name]:
            hint = f"the newest in this release is {name}@{newest[name]}"
            raise source.error("components", f"there is no {name}@{version}; {hint}")
    if current is None:
        return newest | pinned
    require_available(current.versions, known := current.design.newest_components())
    # What came with a later release, such as a new failure rule, joins only if the design names it.
    added = {name: version for name, version in newest.items() if name not in known}
    kept = {name: version for name, version in current.versions.items() if name in newest}
    return added | kept | pinned


def _gather(design: Design, source: DesignFolder) -> tuple[list[Item], list[str]]:
    """Take all that the design names. Return the items, and the analysis script's files."""
    if design.plan:
        source.take(design.plan, "plan", shared=False)
    for name in source.match(design.files, "files"):
        source.take(name, "files")
    items = design.protocol.gather(source, design.items, design.factors)
    script = take_script(source, design.analysis.script)
    for name in source.match(design.withheld, "withheld"):
        if source.path(name).samefile(source.design):
            raise source.error("withheld", "the design itself is always public")
        source.take(name, "withheld", shared=name not in source.taken, withheld=True)
    for name in source.embedded.keys() & source.taken.keys():
        if source.embedded[name][0] in source.withheld:
            source.withheld.add(name)

    if not selects_on_reading(design.items, source):
        items = selected(source, "items.where", design.items.where, items)
    for number, hypothesis in enumerate(design.hypotheses, 1):
        selected(source, f"hypotheses[{number}].where", hypothesis.where, items)
        if (column := hypothesis.for_each) is not None:
            _require_column(source, f"hypothesis {hypothesis.id}: for_each", column, design, items)
    for number, exclusion in enumerate(design.analysis.exclude, 1):
        selected(source, f"analysis.exclude[{number}].where", exclusion.where, items)
    _check_breakdown(source, design, items)
    return items, script


def _check_breakdown(source: DesignFolder, design: Design, items: list[Item]) -> None:
    """Refuse names in `analysis.by` that are unknown, or that make too many groups to show."""
    if not (by := design.analysis.by):
        return
    columns = [name for name in by if name not in design.factors]
    for column in columns:
        _require_column(source, "analysis.by", column, design, items)
    factors = design.factors.keys() & by or design.factors.keys() - {design.analysis.unit}
    groups = len({tuple(item.labels(columns).values()) for item in items})
    if (groups := groups * prod(len(design.factors[f]) for f in factors)) > MOST_GROUPS:
        message = f"it makes {groups:,} groups, and the limit is {MOST_GROUPS:,}"
        raise source.error("analysis.by", message)


def _require_column(
    source: DesignFolder, key: str, column: str, design: Design, items: list[Item]
) -> None:
    """Refuse a column to split by that the items lack, leave empty, or spell in two ways."""
    columns = {name for item in items for name in item.fields}
    if fold(column) not in map(fold, columns):
        hint = choices(column, [*design.factors, *sorted(columns)])
        raise source.error(key, f"no factor {column!r}, and no such column of the items{hint}")
    spellings: dict[str, str] = {}
    for item in items:
        if not (label := item.labels([column])[column]):
            raise source.error(key, f"the item {item.id!r} has no {column}")
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            raise source.error(
                key, f"{column} is spelled {other!r} and {label!r}; spell it one way"
            )


def _unready(design: Design, stages: Mapping[str, Stage]) -> set[str]:
    unfinished = {
        name for name, stage in stages.items() if name in design.builds_on and stage.remaining()
    }
    named = {*design.baselines, *design.builds_on, *filter(None, [design.replication_of])}
    return unfinished | named - stages.keys()


def _stages_beside(design: Path) -> set[str]:
    found = set()
    for path in design.parent.glob("*.toml"):
        with suppress(InputError):
            found.add(str(read_toml(str(path), read_bytes(path)).get("stage")))
    return found


def _earlier(source: DesignFolder, key: str, stages: Mapping[str, Stage], name: str) -> Stage:
    if name not in stages:
        raise source.error(key, f"no stage {name!r} is frozen yet{choices(name, stages)}")
    return stages[name]


def _finished_results(source: DesignFolder, stages: Mapping[str, Stage], name: str) -> bytes:
    stage = _earlier(source, "builds_on", stages, name)
    if remaining := len(stage.remaining()):
        raise source.error("builds_on", f"{name} has {remaining:,} trials left; finish it first")
    return results_of(stage)


def _baselines(
    design: Design, source: DesignFolder, stages: Mapping[str, Stage], items: list[Item]
) -> dict[str, Ref]:
    found = {}
    for number, hypothesis in enumerate(design.hypotheses, 1):
        for side, arm in hypothesis.arms.items():
            if STAGE not in arm:
                continue
            key = f"hypotheses[{number}].{side}"
            other = (earlier := _earlier(source, key, stages, str(arm[STAGE]))).frozen
            if earlier.not_needed:
                source.notes.append(
                    f"{hypothesis.id}: stage {other.stage} stopped early, so on the items that it "
                    "did not run this hypothesis will be incomplete."
                )
            with errors_at(source.design, ValueError):
                other.design.check_arm(arm, key)
            if {item.id for item in items}.isdisjoint(item.id for item in other.roster):
                raise source.error(key, f"{describe(arm)} has no item id in common with this stage")
            found[other.stage] = other.ref
    return found
