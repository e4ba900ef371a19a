"""From the files that `[items]` names to the items of a stage."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence

from ledger import InputError
from ledger.stages.design.identity import address
from ledger.stages.design.items import Item, Items, Where, matches, texts_of
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.rows import Layout, Rows, fold
from ledger.stages.inputs.tables import read_rows
from ledger.stages.inputs.text import choices
from ledger.stages.inputs.toml import text_of
from ledger.strictjson import Json

_WILDCARD = re.compile(r"[*?[]")
_UNIQUE_IDS = 'derive an id such as "{{ file }}:{{ row }}" in [items.derive]'


def read_items(table: Items, source: DesignFolder) -> list[Item]:
    """Take the items' files, and return the items in the order of the files' names and rows."""
    if table.file is None:
        raise source.error("items.file", "this key is required")
    pattern = source.name(table.file, "items.file")
    is_glob = _WILDCARD.search(pattern) and not source.path(pattern).is_file()
    names = source.match([pattern], "items.file") if is_glob else [pattern]
    source.item_files = names
    files = _read_files(table, source, names)
    _name_rows(
        table, source, files, _fixed_folder(pattern) if is_glob else posixpath.dirname(pattern)
    )
    items, places = [], dict[str, str]()
    for index, rows in enumerate(files):
        if table.cluster:
            rows.name_column(table.cluster)
        for number, row in enumerate(rows.rows, 1):
            name = _name(row.cells, table.id, row.place)
            if name in places:
                hint = f"; if each file counts afresh, {_UNIQUE_IDS}" * (len(files) > 1)
                raise InputError(
                    f"{row.place}: the id {name!r} was already used at {places[name]}{hint}"
                )
            places[name] = row.place
            cluster = _name(row.cells, table.cluster, row.place) if table.cluster else name
            at = (index, number) if source.versions["rows"] > 2 else None
            items.append(Item(name, cluster, row.cells, tuple(row.embedded), at))
            source.embedded |= {name: (rows.name, data) for name, data in row.embedded.items()}
    if table.cluster:
        source.notes += _clusters_alike(items, places)
    if selects_on_reading(table, source):
        items = _sampled(source, table.sample, selected(source, "items.where", table.where, items))
    for name in (name for item in items for name in item.files):
        source.take(name, "items.file", shared=False)
    return items


def selects_on_reading(table: Items, source: DesignFolder) -> bool:
    """Return whether `read_items` applies `where`, so that a protocol sees no other items.

    Before rows@3 a protocol saw them all, and the freeze took the files that any of them needed.
    """
    return table.file is not None and (source.versions["rows"] > 2 or table.sample is not None)


def selected(source: DesignFolder, key: str, where: Where, items: list[Item]) -> list[Item]:
    """Return the items that a filter keeps. Refuse a column or value that no item has."""
    for column, wanted in where.items():
        columns = {name for item in items for name in item.fields}
        if fold(column) not in map(fold, columns):
            raise source.error(key, f"no column {column!r}{choices(column, sorted(columns))}")
        present = sorted({item.labels([column])[column] for item in items})
        for value in wanted if isinstance(wanted, list) else [wanted]:
            if text_of(value) not in present:
                hint = choices(str(value), present)
                raise source.error(key, f"no item has {column} = {value!r}{hint}")
        chosen = set(texts_of(wanted))
        for label in set(present) - chosen:
            if fold(label) in map(fold, chosen):
                raise source.error(key, f"{column} is also spelled {label!r}; spell it one way")
    kept = [item for item in items if matches(item.labels(where), where)]
    if not kept:
        raise source.error(key, "no item has all of these values")
    return kept


def _sampled(source: DesignFolder, size: int | None, items: list[Item]) -> list[Item]:
    """Return the items whose ids hash lowest with the seed.

    So their order has no say, and a larger sample holds the smaller. Their contents have no say
    either, or the public roster would let one test guesses at withheld items.
    """
    if size is None:
        return items
    if size > len(items):
        raise source.error(
            "items.sample", f"it is {size:,}, and there are only {len(items):,} items"
        )
    ranked = sorted(
        (item.id for item in items), key=lambda id: address(["sample", source.seed, id])
    )
    drawn = set(ranked[:size])
    return [item for item in items if item.id in drawn]


def _read_files(table: Items, source: DesignFolder, names: Sequence[str]) -> list[Rows]:
    """Return the rows of each file, with the derived columns."""
    needs_key = "id" in table.model_fields_set and fold(table.id) not in map(fold, table.derive)
    layout, files = Layout(table.id, needs_key, table.columns, table.rows), []
    for name in names:
        content = source.take(name, "items.file", shared=False)
        files.append(read_rows(name, content, layout, table, source.versions["rows"]))
        source.notes += files[-1].notes
    first = set(map(fold, files[0].columns))
    for rows in files[1:]:
        if 2 * len(first.intersection(map(fold, rows.columns))) <= len(first):
            raise InputError(
                f"{rows.name} and {files[0].name} have different columns. If the files have no "
                "header, set `columns`; if one holds no items, make `file` match fewer"
            )
    if table.derive:
        from ledger.stages.inputs.derived_columns import DerivedColumns  # Jinja is slow to import

        derived = DerivedColumns(table.derive)
        for rows in files:
            derived.add_to(rows)
    return files


def _fixed_folder(pattern: str) -> str:
    """Return the folders with which a glob starts, up to its first wildcard."""
    return posixpath.dirname(_WILDCARD.split(pattern)[0])


def _name_rows(table: Items, source: DesignFolder, files: Sequence[Rows], folder: str) -> None:
    """Give every row the id column. If no file has it, a row is named FILE:NUMBER."""
    if any(fold(table.id) in map(fold, rows.columns) for rows in files):
        for rows in files:
            rows.name_column(table.id)
        return
    for column in files[0].columns:
        values = {text_of(row.cells.get(column)) for rows in files for row in rows.rows}
        if fold(column).endswith("_id") and len(values) == sum(len(rows.rows) for rows in files):
            source.notes.append(
                f'{table.file}: items are named by file and row; did you mean id = "{column}"?'
            )
    for rows in files:
        name = rows.name.removeprefix(f"{folder}/")
        for number, row in enumerate(rows.rows, 1):
            row.cells[table.id] = f"{name}:{number}"


def _clusters_alike(items: Iterable[Item], places: Mapping[str, str]) -> list[str]:
    """Look for a cluster that is spelled in two ways, which would overstate the evidence.

    Return a warning for names that differ in case. Refuse different names that look the same.
    """
    first: dict[str, str] = {}
    for item in items:
        first.setdefault(item.cluster, places[item.id])
    notes, by_look, by_word = [], dict[str, str](), dict[str, str]()
    for name, place in first.items():
        look = unicodedata.normalize("NFC", name).replace("\u00a0", " ")
        word = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if (other := by_look.setdefault(look, name)) != name:
            raise InputError(
                f"{place}: the cluster {name!a} only looks like {other!a} at {first[other]}; "
                "copy one spelling over the other"
            )
        if (other := by_word.setdefault(word, name)) != name:
            notes.append(f"{place}: {name!r} and {other!r} count as two clusters")
    return notes


def _name(cells: dict[str, Json], column: str, place: str) -> str:
    value = cells.get(column)
    if isinstance(value, dict | list) or not text_of(value):
        raise InputError(f"{place}: {column!r} needs a text or a number, found {value!r:.60}")
    if isinstance(value, str):
        cells[column] = value.strip()
    return text_of(value)
