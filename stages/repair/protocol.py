from collections import defaultdict
from collections.abc import Sequence
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import Field

from stages.inputs.schema import Text, read_toml, validate
from stages.inputs.source import Source
from stages.inputs.text import choices
from stages.items import Item, Items
from stages.protocol import Factors, Protocol, Seconds
from stages.repair.gates import CHECKS, INPUT_SETS, METRICS
from stages.repair.task import Task
from stages.runtimes import Lock, language_of

_FACTORS = {"gate": list(INPUT_SETS), "check": list(CHECKS)}


class RepairProtocol(Protocol):
    kind: Literal["repair"]
    tasks: Annotated[list[Text], Field(min_length=1)]
    """Globs of task files. Each is an item, named after its file, and is sealed."""
    lock: Text = "runtimes.lock"
    """The file in which `ledger lock` pins the runtimes."""
    timeout: Seconds = 10
    """Seconds that one execution may take."""

    def metrics(self) -> Sequence[str]:
        return METRICS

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
        self._take_lock(source, tasks)
        development, found = _development_clusters(list(tasks.values())), dict[str, Item]()
        for name, task in tasks.items():
            visible = task.model_dump(mode="json", by_alias=True, exclude={"inputs": {"hidden"}})
            labels = {
                "class": task.kind,
                "runtime": language_of(task.old),
                "split": "development" if task.cluster in development else "test",
                "batch": task.batch,
            }
            item = Item(PurePosixPath(name).stem, task.cluster, labels | {"task": visible}, (name,))
            if (other := found.setdefault(item.id, item)) is not item:
                raise source.error("protocol.tasks", f"{name} and {other.files[0]} share a name")
        return list(found.values())

    def _take_lock(self, source: Source, tasks: dict[str, Task]) -> None:
        lock = Lock()
        if source.path(source.name(self.lock, "protocol.lock")).exists():
            lock = Lock.parse(self.lock, source.take(self.lock, "protocol.lock"))
        for name, task in tasks.items():
            for runtime in {task.old, task.new} - lock.runtimes.keys():
                raise source.error(
                    "protocol.lock",
                    f"{name} needs {runtime}, which {self.lock} does not pin; "
                    f"run `ledger lock {source.design}`",
                )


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
