from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import Field

from ledger.strictjson import Json
from stages.inputs.schema import Text, read_toml, validate
from stages.inputs.source import Source
from stages.inputs.text import choices
from stages.items import Item, Items
from stages.protocol import Factors, Protocol, Seconds
from stages.repair.gates import CHECKS, INPUT_SETS, METRICS
from stages.repair.menus import MenuName, Menus, visible_digest
from stages.repair.repairers import ATTEMPT_METRICS, REPAIRERS
from stages.repair.task import MOST_PROCEDURES, Task
from stages.runtimes import Lock, language_of

_FACTORS = {"gate": list(INPUT_SETS), "check": list(CHECKS), "repairer": list(REPAIRERS)}


class RepairProtocol(Protocol):
    kind: Literal["repair"]
    tasks: Annotated[list[Text], Field(min_length=1)]
    """Globs of task files. Each is an item, named after its file, and is sealed."""
    lock: Text = "runtimes.lock"
    """The file in which `ledger lock` pins the runtimes."""
    timeout: Seconds = 10
    """Seconds that one execution may take."""

    menu: MenuName = "base"
    """The tasks' own fragments; those and the grown ones; or those and the hard distractors."""
    menus: Text = "menus.json"
    """The file to which `ledger grow` writes the grown fragments."""
    image: Text | None = None
    """A Docker image to run in, which `ledger lock` pins by digest."""

    def metrics(self, factors: Factors) -> Sequence[str]:
        return (*ATTEMPT_METRICS, "probes", "caught") if "repairer" in factors else METRICS

    def caveats(self) -> Sequence[str]:
        return [
            "Computable before the freeze: the task checks execute the whole repair space, so the "
            "author could have known these results."
        ]

    def read_tasks(self, source: Source) -> dict[str, Task]:
        """The tasks, by the name of their file."""
        tasks = {}
        for name in source.match(self.tasks, "protocol.tasks"):
            content = source.take(name, "protocol.tasks", shared=False, withheld=True)
            tasks[name] = validate(Task, name, read_toml(name, content))
        return tasks

    def gather(self, source: Source, items: Items, factors: Factors) -> list[Item]:
        for key in items.model_fields_set - {"where"}:
            raise source.error(f"items.{key}", "the items of this protocol are its tasks")
        _check_factors(source, factors)
        tasks = self.read_tasks(source)
        self.take_lock(source, tasks)
        menus = self._take_menus(source)
        development, found = _development_clusters(list(tasks.values())), dict[str, Item]()
        for name, task in tasks.items():
            stem = PurePosixPath(name).stem
            labels = {
                "class": task.kind,
                "runtime": language_of(task.old),
                "split": "development" if task.cluster in development else "test",
                "batch": task.batch,
            }
            item = Item(
                stem, task.cluster, labels | self._visible(source, stem, task, menus), (name,)
            )
            if (other := found.setdefault(stem, item)) is not item:
                raise source.error("protocol.tasks", f"{name} and {other.files[0]} share a name")
        return list(found.values())

    def take_lock(self, source: Source, tasks: dict[str, Task]) -> Lock:
        lock = Lock()
        if source.path(source.name(self.lock, "protocol.lock")).exists():
            lock = Lock.parse(self.lock, source.take(self.lock, "protocol.lock"))
        needs = {runtime: name for name, task in tasks.items() for runtime in (task.old, task.new)}
        unpinned = [f"{needs[r]} needs {r}" for r in sorted(needs) if r not in lock.runtimes]
        if self.image and not self.pinned_image(lock):
            unpinned.append(f"the design names the image {self.image}")
        if unpinned:
            remedy = f"which {self.lock} does not pin; run `ledger lock {source.design}`"
            raise source.error("protocol.lock", f"{unpinned[0]}, {remedy}")
        return lock

    def pinned_image(self, lock: Lock) -> str | None:
        return lock.images.get(self.image) if self.image else None

    def _take_menus(self, source: Source) -> Menus | None:
        if self.menu == "base":
            return None
        if not source.path(source.name(self.menus, "protocol.menus")).exists():
            raise source.error("protocol.menu", f"run `ledger grow {source.design}` to make it")
        return Menus.parse(self.menus, source.take(self.menus, "protocol.menus", shared=False))

    def _visible(
        self, source: Source, name: str, task: Task, menus: Menus | None
    ) -> dict[str, Json]:
        """The fields that hold a task without its hidden inputs, on this stage's menu."""
        fields: dict[str, Json] = {}
        if menus is not None:
            growth = menus.tasks.get(name)
            if growth is None or growth.task != visible_digest(task):
                remedy = f"run `ledger grow {source.design}`"
                raise source.error("protocol.menus", f"{name} is new or has changed; {remedy}")
            task = growth.applied(task, self.menu)
            if task.size > MOST_PROCEDURES:
                raise source.error("protocol.menus", f"{name} has {task.size:,} procedures")
            fields["distractors"] = growth.hard if self.menu == "hard" else {}
        exclude = {"inputs": {"hidden"}}
        return fields | {"task": task.model_dump(mode="json", by_alias=True, exclude=exclude)}


def _check_factors(source: Source, factors: Factors) -> None:
    if "gate" not in factors:
        raise source.error("conditions.gate", 'this key is required, such as ["T", "E"]')
    for factor, levels in factors.items():
        if factor not in _FACTORS:
            raise source.error("conditions", f"no factor {factor!r}{choices(factor, _FACTORS)}")
        for level in levels:
            if level not in _FACTORS[factor]:
                hint = choices(str(level), _FACTORS[factor])
                raise source.error(f"conditions.{factor}", f"no level {level!r}{hint}")


def _development_clusters(tasks: list[Task]) -> set[str]:
    """A fifth of each runtime's clusters, by hash. Each batch is split on its own, so that a
    later one moves no earlier cluster."""
    first = {task.cluster: task for task in sorted(tasks, key=lambda task: -task.batch)}
    strata = defaultdict(list)
    for cluster, task in first.items():
        strata[language_of(task.old), task.batch].append(cluster)
    return {
        cluster
        for clusters in strata.values()
        for cluster in sorted(clusters, key=lambda name: sha256(name.encode()).digest())[
            : round(len(clusters) / 5)
        ]
    }
