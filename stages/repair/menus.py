"""The large and hard menus: what `ledger grow` adds to each task's own fragments."""

from hashlib import sha256
from typing import Literal

import msgspec

from ledger.stages.inputs.json_text import read_json
from ledger.stages.inputs.toml import TomlTable, validate
from ledger.stages.repair.task import Menu, RepairTask, VisibleTask

MenuName = Literal["base", "large", "hard"]


class Growth(TomlTable):
    task: str  # `visible_digest` of the task that it grew from
    large: dict[str, list[str]]  # by field
    hard: dict[str, list[str]]

    def applied(self, task: RepairTask, menu: MenuName) -> RepairTask:
        """Each menu extends the one before, so a procedure has the same numbers in all."""
        fields = {}
        for name, field in task.fields.items():
            added = self.large.get(name, []) + (self.hard.get(name, []) if menu == "hard" else [])
            fields[name] = Menu(stale=field.stale, menu=list(dict.fromkeys(field.menu + added)))
        return task.model_copy(update={"fields": fields})


class Menus(TomlTable):
    seed: int
    large: int  # the most that a task with one field may gain
    hard: int
    tasks: dict[str, Growth]

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Menus":
        return validate(cls, name, read_json(name, content))


def visible_digest(task: VisibleTask) -> str:
    """Return a hash of all that `ledger grow` looks at, which is no hidden or edge input."""
    seen = [task.old, task.new, task.template, task.files, task.inputs.typical]
    menus = {name: field.model_dump() for name, field in task.menus.items()}
    return sha256(msgspec.json.encode([seen, menus])).hexdigest()[:16]
