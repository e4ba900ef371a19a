"""Which items of one stage are those of another, even under new ids."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cached_property

from ledger import UnreadableError
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.design.items import Item

_SHORTEST_TELLING = 8  # characters; a shorter text may recur by chance
_SHORTEST_DUPLICATE = 20


class ItemIndex:
    """The items of one freeze, by what identifies them."""

    def __init__(self, frozen: FrozenDesign) -> None:
        self.frozen = frozen

    @cached_property
    def items(self) -> list[Item]:
        """The items, with only their public labels for fields if those are sealed or redacted."""
        frozen = self.frozen
        try:
            return [Item(item.id, item.cluster, frozen.fields(item)) for item in frozen.roster]
        except UnreadableError:
            return [Item(item.id, item.cluster, dict(item.labels)) for item in frozen.roster]

    @cached_property
    def texts(self) -> dict[str, dict[str, str]]:
        """Each item's telling texts by column: those that are long, and that no other item has."""
        id_column = self.frozen.design.items.id
        found = {
            item.id: {
                column: text
                for column, value in item.fields.items()
                if isinstance(value, str) and column != id_column
                if len(text := " ".join(value.casefold().split())) >= _SHORTEST_TELLING
            }
            for item in self.items
        }
        uses = Counter(text for texts in found.values() for text in set(texts.values()))
        return {
            item: {column: text for column, text in texts.items() if uses[text] == 1}
            for item, texts in found.items()
        }

    def labels(self, column: str) -> dict[str, str]:
        return {item.id: item.labels([column])[column] for item in self.items}

    def duplicates(self, among: set[str]) -> int:
        """Count the items with a long text that only their id tells from another cluster's."""
        table, clusters = self.frozen.design.items, defaultdict(set)
        for item in self.items if table.file else ():
            fields = {c: v for c, v in item.fields.items() if c not in (table.id, table.cluster)}
            texts = (value for value in fields.values() if isinstance(value, str))
            if item.id in among and any(len(text) >= _SHORTEST_DUPLICATE for text in texts):
                clusters[repr(fields)].add(item.cluster)
        return sum(len(some) - 1 for some in clusters.values())

    def counterparts(self, other: "ItemIndex") -> Mapping[str, str]:
        """Return the id here of each item of `other` that is also here.

        Two items are the same if they share a telling text. They also are if they share their id,
        unless the texts show that the ids are only row numbers of different files.
        """
        mine, theirs = self.frozen, other.frozen
        if mine.manifest.items == theirs.manifest.items and mine.clusters == theirs.clusters:
            return {item: item for item in mine.clusters}
        by_text = {text: item for item, texts in self.texts.items() for text in texts.values()}
        same = {}
        for item, texts in other.texts.items():
            alike = [by_text[text] for text in texts.values() if text in by_text]
            if item in self.texts and (item in alike or not texts.keys() & self.texts[item].keys()):
                same[item] = item
            elif alike:
                same[item] = alike[0]
        return same
