"""Components: the named, versioned parts of the tool that verification and analysis recompute.

A freeze stores the version of each component that its stage uses, as in `numeric@1`. A released
version never changes what it computes. New behaviour is added as the next version, beside it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Generic, TypeVar

from msgspec import Struct

from ledger.errors import NewerError

Versions = Mapping[str, int]  # by the component's name

# A freeze of format 1 lists no components. It used version 1 of whichever of these it needed.
FORMAT_1: Versions = dict.fromkeys(
    [
        *("plan", "text", "rows", "statistics", "openai", "anthropic"),
        *("python", "prompt", "external", "repair", "agent", "gates", "agent-judge"),
        *("exact", "contains", "regex", "numeric", "choice", "judge", "own-scorer"),
        *("F01", "F02", "F03", "F04", "F05", "F08", "F09"),
    ],
    1,
)

T = TypeVar("T")


class Components(Mapping[str, T], Generic[T]):
    """Components of one kind, such as the scorers. As a mapping, it gives their newest versions."""

    def __init__(self, implementations: Mapping[str, Sequence[T]]) -> None:
        """Each component's implementations are listed in order, from version 1."""
        self._implementations = implementations

    def at(self, name: str, versions: Versions) -> T:
        """Return the version of `name` that `versions` asks for."""
        require_available({name: versions[name]}, self.newest(self))
        return self._implementations[name][versions[name] - 1]

    def newest(self, names: Iterable[str]) -> dict[str, int]:
        """Return the newest version of each of `names` that is a component of this kind."""
        return {name: len(self._implementations[name]) for name in names if name in self}

    def __getitem__(self, name: str) -> T:
        return self._implementations[name][-1]

    def __iter__(self) -> Iterator[str]:
        return iter(self._implementations)

    def __len__(self) -> int:
        return len(self._implementations)


def parse_versions(labels: Iterable[str]) -> dict[str, int]:
    """Read labels such as `numeric@1`. Raises ValueError for anything else."""
    versions: dict[str, int] = {}
    for label in labels:
        if not (match := re.fullmatch(r"([\w-]{1,64})@([1-9]\d{0,5})", label, re.ASCII)):
            raise ValueError(f'expected NAME@VERSION, such as "numeric@1", found {label!r:.80}')
        if versions.setdefault(match[1], int(match[2])) != int(match[2]):
            raise ValueError(f"{match[1]} is given two versions")
    return versions


def labels_of(versions: Versions, *names: str) -> list[str]:
    """Return the labels of these components, or of all. The inverse of `parse_versions`."""
    return [f"{name}@{versions[name]}" for name in names or sorted(versions) if name in versions]


def unavailable(versions: Versions, newest: Versions) -> list[str]:
    """Return the labels of the versions that this release does not have."""
    return labels_of({name: v for name, v in versions.items() if v > newest.get(name, 0)})


def require_available(versions: Versions, newest: Versions) -> None:
    if lacking := unavailable(versions, newest):
        raise NewerError(f"this release does not have {', '.join(lacking)}; upgrade prereg-ledger")


def same_facts(one: object, other: object) -> bool:
    """Compare two recomputed values, so that a reworded message is no difference.

    A struct lists the fields that hold prose in `PROSE`. Only their presence is compared.
    """
    return one == other or _facts(one) == _facts(other)


def _facts(value: object) -> object:
    if isinstance(value, Struct):
        prose = getattr(value, "PROSE", ())
        fields = ((name, getattr(value, name)) for name in value.__struct_fields__)
        return type(value), [
            part is not None if name in prose else _facts(part) for name, part in fields
        ]
    if isinstance(value, dict):
        return {key: _facts(part) for key, part in value.items()}
    return list(map(_facts, value)) if isinstance(value, list) else value
