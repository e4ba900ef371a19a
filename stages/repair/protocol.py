"""The `[protocol]` table with `kind = "repair"`."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Annotated, Literal

from pydantic import Field

from ledger.stages.design.items import Item, Items, distinct_tasks, refuse_item_keys
from ledger.stages.design.protocol import Factors, Protocol
from ledger.stages.design.runtimes import Lock, language_of
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.toml import Seconds, Text, read_toml, validate
from ledger.stages.repair.answers import Answered
from ledger.stages.repair.factors import Role, check_factors, metrics_of, written_parts
from ledger.stages.repair.menus import MenuName, Menus, visible_digest
from ledger.stages.repair.task import MOST_PROCEDURES, RepairTask
from ledger.stages.repair.verdicts import Verdict
from ledger.stages.repair.views import sample_views
from ledger.stages.repair.written import Author, InputsWritten
from ledger.strictjson import Json


class RepairProtocol(Protocol):
    NAME = "protocol.repair"
    CALLS_MODELS = "optionally"
    EVENTS = Verdict, InputsWritten, Answered
    TASK = RepairTask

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
    role: Role = "gates"
    """What a trial is: a gate on a whole space, a model's repair, the contamination probe, or the
    contract audit."""
    prompt: Text | None = None
    """For the last three roles: the model's prompt, a Jinja file."""
    admission: Text | None = None
    """A stage of `builds_on` in which a model must have scored 1 on every trial, to be called."""
    tokens_per_second: Annotated[float, Field(ge=0)] = 0
    """The speed that it must also have reached there."""
    writer: Text | None = None
    """For the gates W and G: the blind writer's prompt, a Jinja file."""
    marks: bool = True
    """Whether that prompt asks which inputs are binding, as the gates G need."""
    self_tests: Text | None = None
    """For the gates S, Sraw and ES: the prompt of the model that sees the code."""

    def prompt_of(self, author: Author) -> tuple[str, bool]:
        """Return the prompt's file, and whether it asks which inputs are binding."""
        return (
            (self.writer or "", self.marks) if author == "writer" else (self.self_tests or "", True)
        )

    def components(self) -> dict[str, int]:
        return super().components() | {"gates": 1}

    def metrics(self, factors: Factors) -> Sequence[str]:
        return metrics_of(self.role, factors)

    def earlier_stages(self) -> Sequence[str]:
        return [self.admission] if self.admission else []

    def caveats(self) -> Sequence[str]:
        if self.role != "gates":
            return ["These are a model's judgements."] if self.role == "audit" else []
        which = (
            "those results that need no model"
            if self.writer or self.self_tests
            else "these results"
        )
        return [
            "Computable before the freeze: the task checks execute the whole repair space, so the "
            f"author could have known {which}."
        ]

    def read_tasks(self, source: DesignFolder) -> dict[str, RepairTask]:
        """Return the tasks, by the name of their file."""
        tasks = {}
        for name in source.match(self.tasks, "protocol.tasks"):
            content = source.take(name, "protocol.tasks", shared=False, withheld=True)
            tasks[name] = validate(RepairTask, name, read_toml(name, content))
        return tasks

    def gather(self, source: DesignFolder, items: Items, factors: Factors) -> list[Item]:
        refuse_item_keys(items, source)
        check_factors(source, self.role, factors)
        tasks = self.read_tasks(source)
        self.take_lock(source, tasks)
        self._take_prompts(source, factors, tasks)
        menus = self._take_menus(source)
        development = _development_clusters(list(tasks.values()))

        def item(name: str, task: RepairTask) -> Item:
            stem = PurePosixPath(name).stem
            labels = {
                "class": task.kind,
                "runtime": language_of(task.old),
                "split": "development" if task.cluster in development else "test",
                "batch": task.batch,
            }
            fields = labels | self._visible(source, stem, task, menus)
            return Item(stem, task.cluster, fields, (name,))

        return distinct_tasks((item(name, task) for name, task in tasks.items()), source)

    def take_lock(self, source: DesignFolder, tasks: dict[str, RepairTask]) -> Lock:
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

    def _take_prompts(
        self, source: DesignFolder, factors: Factors, tasks: dict[str, RepairTask]
    ) -> None:
        """Render each prompt once for each task, which finds the files that it includes."""
        views: dict[str, Callable[[RepairTask], list[dict[str, Json]]]] = {}
        for author, parts in written_parts(factors).items():
            if not self.prompt_of(author)[1] and any(part.guarded for part in parts):
                raise source.error("protocol.marks", "the gates G need the writer's marks")
            views["writer" if author == "writer" else "self_tests"] = partial(sample_views, author)
        if self.role != "gates":
            views["prompt"] = partial(sample_views, self.role)
        for key, view in views.items():
            from ledger.stages.inputs.templates import Templates  # Jinja is slow to import

            if not (prompt := getattr(self, key)):
                raise source.error(
                    f"protocol.{key}", "this design's role or gates require this key"
                )
            templates = Templates(partial(source.take, key=f"protocol.{key}"))
            for name, task in tasks.items():
                for values in view(task):
                    templates.render(prompt, name, **values)

    def _take_menus(self, source: DesignFolder) -> Menus | None:
        if self.menu == "base":
            return None
        if not source.path(source.name(self.menus, "protocol.menus")).exists():
            raise source.error("protocol.menu", f"run `ledger grow {source.design}` to make it")
        return Menus.parse(self.menus, source.take(self.menus, "protocol.menus", shared=False))

    def _visible(
        self, source: DesignFolder, name: str, task: RepairTask, menus: Menus | None
    ) -> dict[str, Json]:
        """Return the fields that hold a task without its hidden inputs, on this stage's menu."""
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


def _development_clusters(tasks: list[RepairTask]) -> set[str]:
    """Choose a fifth of each runtime's clusters, by hash. Each batch is split on its own, so that a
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
