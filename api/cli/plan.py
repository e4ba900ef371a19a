"""Showing what a design plans, the same before its freeze and after."""

from typing import TYPE_CHECKING

from ledger.api.cli.terminal import one_line, say, say_list
from ledger.audit.tables import count

if TYPE_CHECKING:
    from ledger.stages.design.frozen import FrozenDesign

_FILES_LISTED = 12


def plan_facts(frozen: "FrozenDesign") -> dict[str, object]:
    return {
        "stage": frozen.stage,
        "trials": frozen.planned,
        "items": len(frozen.roster),
        "clusters": len({item.cluster for item in frozen.roster}),
        "conditions": len(frozen.design.crossed()),
        "repeats": frozen.design.repeats,
        "files": sorted(map(frozen.name, frozen.manifest.files)),
    }


def say_plan(frozen: "FrozenDesign") -> None:
    design, items = frozen.design, frozen.roster
    say(
        f"Stage {frozen.stage}: {count(frozen.planned, 'trial')}, from {count(len(items), 'item')} "
        f"in {count(len({item.cluster for item in items}), 'cluster')}, "
        f"{count(len(design.crossed()), 'condition')} and {count(design.repeats, 'repeat')}; "
        f"{count(len(design.hypotheses), 'hypothesis', 'hypotheses')}."
    )
    names = [
        one_line(frozen.name(path)) + (" (sealed)" if file.fingerprint else "")
        for path, file in frozen.manifest.files.items()
    ]
    if len(names) > _FILES_LISTED:
        names[_FILES_LISTED:] = [f"and {len(names) - _FILES_LISTED} more, which --json lists"]
    say_list("Files, beside the design itself", names)
