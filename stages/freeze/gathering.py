"""Taking the files and items that a design names, and checking the columns that it uses."""

from math import prod

from ledger.stages.design.item_files import selected, selects_on_reading
from ledger.stages.design.items import Item
from ledger.stages.design.schema import MOST_GROUPS, Design
from ledger.stages.freeze.script_files import take_script
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.rows import fold
from ledger.stages.inputs.text import choices


def gather(design: Design, source: DesignFolder) -> tuple[list[Item], list[str]]:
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
