"""Items: the things that trials are about."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.rows import ReadOptions, fold
from ledger.stages.inputs.toml import Scalar, Text, text_of
from ledger.strictjson import Json

Where = dict[str, Scalar | list[Scalar]]


def _column_names(names: list[str]) -> list[str]:
    folded = [fold(name) for name in names]
    for name, spelling in zip(names, folded, strict=True):
        if not spelling or folded.count(spelling) > 1:
            raise ValueError(f"each column needs a name of its own, found {name!r}")
    return names


class Items(ReadOptions):
    NAME = "items"

    file: Text | None = None
    """A file with a row for each item, or a glob of such files: CSV, TSV, JSON or JSON Lines,
    gzipped or not, or with the extra `all` Parquet or Excel (.xlsx)."""
    columns: Annotated[list[Text], AfterValidator(_column_names)] = []
    """The names of the columns, for files with no header."""
    rows: Text | None = None
    """Where a file keeps its rows: the key of a JSON file's list, or a workbook's sheet."""
    derive: dict[Text, Text] = {}
    """Further columns, each a Jinja template over `item`, `file` (the file's name), `path` and
    `row` (its number, from 1). Their values are frozen."""
    id: Text = "id"
    """The column that names each item. With no such key or column, an item is named FILE:ROW."""
    cluster: Text | None = None
    """The column that groups items which are not independent. By default each stands alone."""
    where: Where = {}
    """Keep only the items that have these values, such as `{ split = "test" }`."""
    sample: Annotated[int, Field(ge=1)] | None = None
    """Keep this many of the items that `where` leaves, drawn with the design's seed."""


@dataclass(frozen=True)
class Item:
    id: str
    cluster: str
    fields: dict[str, Json]
    files: tuple[str, ...] = ()  # frozen files on which this item's trials alone depend
    row: tuple[int, int] | None = None  # as in the roster

    def labels(self, columns: Iterable[str]) -> dict[str, str]:
        by_folded = {fold(column): value for column, value in self.fields.items()}
        return {c: text_of(self.fields.get(c, by_folded.get(fold(c)))) for c in columns}


def texts_of(value: Json) -> list[str]:
    """Return the text of a value, or of each value in a list."""
    return [text_of(one) for one in (value if isinstance(value, list) else [value])]


def matches(labels: Mapping[str, str], where: Where) -> bool:
    return not where or all(labels[column] in texts_of(wanted) for column, wanted in where.items())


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
