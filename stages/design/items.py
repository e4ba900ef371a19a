"""Items: the things that trials are about."""

import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from ledger import InputError
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.rows import ReadOptions, fold, read_rows
from ledger.stages.inputs.toml import Scalar, Text, text_of
from ledger.strictjson import Json

Where = dict[str, Scalar | list[Scalar]]


class Items(ReadOptions):
    NAME = "items"

    file: Text | None = None
    """A CSV, TSV, JSON or JSON Lines file with a row for each item."""
    id: Text = "id"
    """The column that names each item."""
    cluster: Text | None = None
    """The column that groups items which are not independent. By default each stands alone."""
    where: Where = {}
    """Keep only the items that have these values, such as `{ split = "test" }`."""


@dataclass(frozen=True)
class Item:
    id: str
    cluster: str
    fields: dict[str, Json]
    files: tuple[str, ...] = ()  # frozen files on which this item's trials alone depend

    def labels(self, columns: Iterable[str]) -> dict[str, str]:
        by_folded = {fold(column): value for column, value in self.fields.items()}
        return {c: text_of(self.fields.get(c, by_folded.get(fold(c)))) for c in columns}


def texts_of(value: Json) -> list[str]:
    """Return the text of a value, or of each value in a list."""
    return [text_of(one) for one in (value if isinstance(value, list) else [value])]


def matches(labels: Mapping[str, str], where: Where) -> bool:
    return not where or all(labels[column] in texts_of(wanted) for column, wanted in where.items())


def read_items(table: Items, source: DesignFolder) -> list[Item]:
    if table.file is None:
        raise source.error("items.file", "this key is required")
    content = source.take(table.file, "items.file", shared=False)
    rows = read_rows(table.file, content, table.id, table, source.versions["rows"])
    if table.cluster:
        rows.name_column(table.cluster)
    source.notes += rows.notes
    items, places = [], dict[str, str]()
    for row in rows.rows:
        name = _name(row.cells, table.id, row.place)
        if name in places:
            raise InputError(f"{row.place}: the id {name!r} was already used at {places[name]}")
        places[name] = row.place
        cluster = _name(row.cells, table.cluster, row.place) if table.cluster else name
        items.append(Item(name, cluster, row.cells))
    if table.cluster:
        source.notes += _clusters_alike(items, places)
    return items


def refuse_item_keys(table: Items, source: DesignFolder) -> None:
    """Refuse the keys of `[items]` that make no sense where the items are task files."""
    for key in table.model_fields_set - {"where"}:
        raise source.error(f"items.{key}", "the items of this protocol are its tasks")


def distinct_tasks(items: Iterable[Item], source: DesignFolder) -> list[Item]:
    """Return the tasks, unless two of their files have the same name."""
    found: dict[str, Item] = {}
    for item in items:
        if (other := found.setdefault(item.id, item)) is not item:
            names = f"{item.files[0]} and {other.files[0]}"
            raise source.error("protocol.tasks", f"{names} share a name")
    return list(found.values())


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
