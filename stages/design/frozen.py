"""A frozen design, read from its manifest: all that a runner or an analysis may know of it."""

import posixpath
from collections.abc import Callable
from functools import cached_property
from hashlib import sha256
from itertools import compress, cycle
from pathlib import Path

import msgspec

from ledger import InputError, UnreadableError
from ledger.blobs import Ref, Seal, is_sealed
from ledger.errors import NewerError
from ledger.stages.design.identity import address
from ledger.stages.design.manifest import PLAN_METHOD, STATISTICS_METHOD, Manifest, RosterEntry
from ledger.stages.design.schema import Condition, Design, describe
from ledger.stages.inputs.toml import validate
from ledger.strictjson import Json

BlobReader = Callable[[Ref], bytes]


class Trial(msgspec.Struct, frozen=True, gc=False):
    id: str
    item: RosterEntry
    condition: Condition
    repeat: int  # from 0

    def __str__(self) -> str:
        repeat = f", repeat {self.repeat}" if self.repeat else ""
        return f"{self.item.id} ({describe(self.condition)}{repeat})"


class FrozenDesign:
    """Built from a digest and a way to fetch blobs, so it is the same on any machine."""

    def __init__(self, ref: Ref, stored: BlobReader, seal: Seal | None = None) -> None:
        self.ref = ref
        self.stored = stored
        self.seal = seal
        self.manifest = msgspec.json.decode(stored(ref), type=Manifest)
        self.stage = self.manifest.stage
        spec = msgspec.json.decode(stored(self.manifest.spec))
        self.design = validate(Design, f"the frozen design of {self.stage}", spec)
        self.roster = msgspec.json.decode(stored(self.manifest.roster), type=list[RosterEntry])
        methods = self.manifest.methods
        if (
            methods.plan > PLAN_METHOD
            or methods.statistics > STATISTICS_METHOD
            or methods.protocol > self.design.protocol.method
        ):
            raise NewerError(f"stage {self.stage} was frozen by a newer version; upgrade ledger")
        self.planned = self.design.trials_for(len(self.roster))
        self._require_whole()

    def read(self, ref: Ref) -> bytes:
        """A blob's content. Raises UnreadableError if it is redacted, or sealed without a key."""
        if not is_sealed(ref):
            return self.stored(ref)
        if self.seal is None:
            raise UnreadableError(
                f"it is sealed until its author runs `ledger reveal {self.stage}`"
            )
        return self.seal.open(self.stored(ref))

    @property
    def text_seal(self) -> Seal | None:
        """For what trials write, which may quote a file that the design withholds."""
        return self.seal if self.design.withheld else None

    @property
    def prose(self) -> Ref | None:
        """The file that the design names as its `plan`."""
        return self.manifest.files[self.path(self.design.plan)].ref if self.design.plan else None

    def path(self, name: str) -> str:
        """The manifest's name for the file that the design calls `name`."""
        name = name.replace("\\", "/")
        return posixpath.normpath(posixpath.join(self.manifest.folder or "", name))

    def name(self, path: str) -> str:
        """The inverse of `path`."""
        return posixpath.relpath(f"/{path}", f"/{self.manifest.folder or ''}")

    def file(self, name: str) -> bytes:
        if self.path(name) not in self.manifest.files:
            raise InputError(f"{name} was not frozen with stage {self.stage}")
        try:
            return self.read(self.manifest.files[self.path(name)].ref)
        except UnreadableError as error:
            raise UnreadableError(f"{name} cannot be read: {error}") from None

    def materialise(self, root: Path) -> Path:
        """Write the files on which every trial depends, and return the design's own folder."""
        for path, file in self.manifest.files.items():
            if file.shared:
                (root / path).parent.mkdir(parents=True, exist_ok=True)
                (root / path).write_bytes(self.file(self.name(path)))
        folder = root / (self.manifest.folder or "")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @cached_property
    def item_lines(self) -> dict[str, bytes]:
        try:
            lines = self.read(self.manifest.items).split(b"\n")
        except UnreadableError as error:
            raise UnreadableError(f"the items cannot be read: {error}") from None
        return {item.id: line for item, line in zip(self.roster, lines, strict=True)}

    def forget_items(self) -> None:
        """After a redaction, which may have taken them."""
        self.__dict__.pop("item_lines", None)

    def fields(self, item: RosterEntry) -> dict[str, Json]:
        return msgspec.json.decode(self.item_lines[item.id], type=dict[str, Json])

    @cached_property
    def conditions(self) -> list[Condition]:
        return self.design.crossed()

    @cached_property
    def trials(self) -> dict[str, Trial]:
        """The plan: every item in every condition, `repeats` times, by id.

        An id hashes all that the trial depends on and nothing else, so it outlives an amendment
        exactly when the trial's inputs do.
        """
        design, files = self.design, self.manifest.files
        shared = {path: file.ref for path, file in files.items() if file.shared}
        basis = address([self._method(), shared, self.manifest.builds_on, design.seed])
        conditions = [(c, address(self._condition(c))) for c in self.conditions]
        plan = {}
        for item in self.roster:
            subject = address(
                [item.id, item.digest, {path: files[path].ref for path in item.files}]
            )
            for condition, setting in conditions:
                for repeat in range(design.repeats):
                    name = _digest(f"{basis} {subject} {setting} {repeat}")[:32]
                    plan[name] = Trial(name, item, condition, repeat)
        return plan

    def trials_in(self, wanted: Callable[[Condition], bool]) -> list[Trial]:
        """In the plan's order. `wanted` is asked once for each condition."""
        repeats = range(self.design.repeats)
        kept = [keep for keep in map(wanted, self.conditions) for _ in repeats]  # of each item
        return list(compress(self.trials.values(), cycle(kept)))

    def resembles(self, other: "FrozenDesign") -> bool:
        """If not, no trial of one has the fingerprint of a trial of the other."""
        if self._likeness != other._likeness:
            return False
        return not {item.id for item in self.roster}.isdisjoint(item.id for item in other.roster)

    def fingerprint(self, trial: Trial) -> str:
        """What a trial has in common with the same trial in another stage.

        It leaves out the seed, the repeat, the time limit and the names of files: changing those
        does not make a look at the results unseen.
        """
        files, item = self.manifest.files, trial.item
        subject = self._items_fingerprint if is_sealed(item.digest) else item.digest
        own = sorted(files[path].fingerprint or files[path].ref for path in item.files)
        return address([self._likeness, item.id, subject, own, self._condition(trial.condition)])

    def seed(self, trial: Trial) -> int:
        """32 bits, which every library takes. It outlives amendments to the code."""
        place = [self.design.seed, trial.item.id, trial.condition, trial.repeat]
        return int(address(place)[:8], 16)

    def _require_whole(self) -> None:
        """A stranger's freeze is checked here, so that no later step trips over it."""
        files, design = self.manifest.files, self.design
        named = [self.path(name) for name in (design.plan, design.items.file) if name]
        if not {*named, *(path for item in self.roster for path in item.files)} <= files.keys():
            raise InputError("it lacks a file that the design or the roster names")
        if not self.roster or len({item.id for item in self.roster}) < len(self.roster):
            raise InputError("its roster is empty, or lists an item twice")
        columns = set(design.label_columns)
        if any(item.labels.keys() != columns for item in self.roster):
            raise InputError("its roster lacks a column that the analysis needs")

    def _method(self, without: set[str] | None = None) -> list[Json]:
        return [self.manifest.methods.protocol, self.design.protocol.settings(without=without)]

    def _condition(self, condition: Condition) -> list[Json]:
        models = self.design.models_for(condition)
        return [condition, *([name, models[name].identity] for name in sorted(models))]

    @cached_property
    def _likeness(self) -> str:
        shared = [file for file in self.manifest.files.values() if file.shared]
        contents = sorted(file.fingerprint or file.ref for file in shared)
        return address([self._method({"timeout", "function", "template"}), contents])

    @cached_property
    def _items_fingerprint(self) -> str | None:
        return self.manifest.files[self.path(self.design.items.file or "")].fingerprint


def _digest(text: str) -> str:
    return sha256(text.encode()).hexdigest()
