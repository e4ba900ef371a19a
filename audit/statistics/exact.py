"""What makes the statistics repeatable: integer arithmetic, and a specified random stream."""

from collections.abc import Iterator, Sequence
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

Integers = NDArray[np.int64]

_BLOCK_BYTES = 1 << 22


def quantise(values: Sequence[float], scale: float) -> tuple[Integers, float]:
    """`values` in whole units, and the unit: at most 44 bits below `scale`, the largest magnitude
    that went into them. Rounding noise lies below that, and sums of integers do not depend on the
    order in which a processor adds them."""
    bits = min(44, 60 - len(values).bit_length())
    exponent = int(np.frexp(max([scale, *map(abs, values)]))[1])
    unit = 2.0 ** max(exponent - bits, -1074)
    return np.rint(np.asarray(values, dtype=float) / unit).astype(np.int64), unit


def random_rows(seed: str, rows: int, width: int) -> Iterator[NDArray[np.uint8]]:
    """`rows` rows of `width` random bytes, in blocks. Block k is SHAKE128(seed ‖ " " ‖ k).

    NumPy's generators do not promise the same numbers from one version to the next.
    """
    step = max(1, _BLOCK_BYTES // width)
    for block, start in enumerate(range(0, rows, step)):
        stream = shake_128(f"{seed} {block}".encode()).digest(min(step, rows - start) * width)
        yield np.frombuffer(stream, np.uint8).reshape(-1, width)


def tidy(value: float) -> float:
    """To 12 significant digits, past which mathematical libraries disagree."""
    return float(f"{value:.12g}") + 0.0
