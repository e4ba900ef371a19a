"""Seeded studies, the share of them in which something happened, and tables of such shares."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from zlib import crc32

from numpy.random import RandomState  # unlike Generator, it keeps its stream across releases


@dataclass(frozen=True)
class Share:
    hits: int
    total: int

    @property
    def value(self) -> float:
        return self.hits / self.total

    def exceeds(self, level: float) -> bool:
        """Say whether the share is above `level` by more than three standard errors."""
        return self.value > level + 3 * math.sqrt(level * (1 - level) / self.total)

    def __str__(self) -> str:
        error = math.sqrt(self.value * (1 - self.value) / self.total)
        return f"{100 * self.value:.1f} ± {100 * error:.1f}"


def seeded(*cell: object) -> RandomState:
    """Return the random numbers of one cell, which do not depend on any other cell."""
    return RandomState(crc32(repr(cell).encode()))


def print_table(head: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    print(f"| {' | '.join(head)} |")
    print("|---" * len(head) + "|")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
