"""What a freeze takes from the stages that its design names."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import msgspec

from ledger import InputError
from ledger.blobs import Ref
from ledger.stages.design.hypotheses import STAGE
from ledger.stages.design.items import Item
from ledger.stages.design.schema import Design, describe
from ledger.stages.events.stage import Stage
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.text import choices, errors_at, read_bytes
from ledger.stages.inputs.toml import read_toml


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


def unready_stages(design: Design, stages: Mapping[str, Stage]) -> set[str]:
    unfinished = {
        name for name, stage in stages.items() if name in design.builds_on and stage.remaining()
    }
    named = {*design.baselines, *design.builds_on, *filter(None, [design.replication_of])}
    return unfinished | named - stages.keys()


def stages_beside(design: Path) -> set[str]:
    found = set()
    for path in design.parent.glob("*.toml"):
        with suppress(InputError):
            found.add(str(read_toml(str(path), read_bytes(path)).get("stage")))
    return found


def earlier_stage(source: DesignFolder, key: str, stages: Mapping[str, Stage], name: str) -> Stage:
    if name not in stages:
        raise source.error(key, f"no stage {name!r} is frozen yet{choices(name, stages)}")
    return stages[name]


def finished_results(source: DesignFolder, stages: Mapping[str, Stage], name: str) -> bytes:
    stage = earlier_stage(source, "builds_on", stages, name)
    if remaining := len(stage.remaining()):
        raise source.error("builds_on", f"{name} has {remaining:,} trials left; finish it first")
    return results_of(stage)


def baselines_of(
    design: Design, source: DesignFolder, stages: Mapping[str, Stage], items: list[Item]
) -> dict[str, Ref]:
    found = {}
    for number, hypothesis in enumerate(design.hypotheses, 1):
        for side, arm in hypothesis.arms.items():
            if STAGE not in arm:
                continue
            key = f"hypotheses[{number}].{side}"
            other = (earlier := earlier_stage(source, key, stages, str(arm[STAGE]))).frozen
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
