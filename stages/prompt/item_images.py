"""Freezing the images that items name, each as a file of the items that show it."""

from collections.abc import Sequence
from dataclasses import replace

from ledger.stages.design.items import Item
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.rows import fold
from ledger.stages.inputs.text import choices


class ItemImages:
    """Takes images while prompts are made, and remembers which item asked for each."""

    def __init__(self, source: DesignFolder, columns: Sequence[str], items: Sequence[Item]) -> None:
        self._source = source
        self._taken: list[str] = []  # since the last item
        self._by_item: dict[str, list[str]] = {}
        known = dict.fromkeys(column for item in items for column in item.fields)
        for column in columns:
            if fold(column) not in map(fold, known):
                hint = choices(column, known)
                raise source.error("protocol.images", f"the items have no column {column!r}{hint}")

    def take(self, path: str) -> bytes:
        self._taken.append(self._source.name(path, "an image"))
        return self._source.take(path, "an image", shared=False)

    def assign_to(self, item: Item) -> None:
        """Give an item the images that were taken since the last one."""
        self._by_item[item.id], self._taken = self._taken, []

    def with_own_files(self, items: Sequence[Item]) -> list[Item]:
        """Return the items with their images. Warn if they embed files, and none is sent."""
        if any(item.files for item in items) and not any(self._by_item.values()):
            self._source.notes.append(
                "The items hold images or other files, and no prompt has any: is `images` set?"
            )
        return [replace(i, files=tuple(sorted({*i.files, *self._by_item[i.id]}))) for i in items]
