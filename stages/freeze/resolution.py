"""Choosing the defaults and component versions that a freeze stores.

A new stage takes today's. An amendment keeps those of `current`, the stage as it stands, so that
upgrading the tool changes nothing about a study that is under way.
"""

from ledger.stages.components import Versions, labels_of, parse_versions, require_available
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.schema import Design
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.text import choices
from ledger.strictjson import Json


def resolve_defaults(design: Design, current: FrozenDesign | None) -> dict[str, dict[str, Json]]:
    if current:
        return current.manifest.defaults
    task = design.protocol.TASK
    return design.defaults() | design.protocol.defaults() | (task.defaults() if task else {})


def resolve_versions(
    design: Design, current: FrozenDesign | None, source: DesignFolder
) -> dict[str, int]:
    newest = design.newest_components()
    try:
        pinned = parse_versions([*design.components, *design.protocol.pinned_components()])
    except ValueError as error:
        raise source.error("components", str(error)) from None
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


def stored_labels(versions: Versions, current: FrozenDesign | None) -> list[str]:
    """Return the manifest's `components`. Format 1's stays empty until a version changes, so that
    an unchanged design has the manifest that it had."""
    if current and current.versions == versions:
        return current.manifest.components
    return labels_of(versions)
