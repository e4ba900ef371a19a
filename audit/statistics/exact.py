"""Integer arithmetic and a specified random stream, which make the statistics repeatable."""

import math
import sys
from collections.abc import Iterator, Sequence
from hashlib import shake_128

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Integers = NDArray[np.int64]

# Of a double's 53 bits, so many are taken for signal and the rest for rounding noise. Inputs keep
# more than results do, since a large offset leaves a difference only their last few.
RESULT_BITS = 44
INPUT_BITS = 48
AT_ONCE = 1 << 15  # so many numbers stay in the processor's cache
_BLOCK_BYTES = 1 << 22


def resolution(magnitude: float, bits: int) -> float:
    """Return the power of two that lies `bits` bits below the first one above `magnitude`."""
    return math.ldexp(1.0, max(math.frexp(magnitude)[1] - bits, -1074) if magnitude else -1074)


def quantise(
    values: Sequence[float], scale: float, bits: int = RESULT_BITS
) -> tuple[Integers, float]:
    """Return `values` in whole units, and the unit. `scale` is their inputs' largest magnitude.

    Rounding noise lies below the unit, and sums of integers do not depend on the order in which a
    processor adds them.
    """
    bits = min(bits, 60 - len(values).bit_length())  # no sum may overflow
    largest = max(map(abs, values), default=0.0)
    unit = max(resolution(largest, bits), resolution(scale, INPUT_BITS))
    return np.rint(np.asarray(values, dtype=float) / unit).astype(np.int64), unit


def denoise(value: float, scale: float, bits: int) -> float:
    """Return 0 if `value` is only rounding error from numbers as large as `scale`, else `value`."""
    return 0.0 if 2 * abs(value) <= resolution(scale, bits) else value


def finite(value: float) -> float:
    """Clamp an overflow to the largest double, since JSON has no infinity."""
    return max(-sys.float_info.max, min(sys.float_info.max, value))


def random_rows(seed: str, rows: int, width: int) -> Iterator[Bytes]:
    """Yield `rows` rows of `width` random bytes. Block k is SHAKE128(seed ‖ " " ‖ k).

    NumPy's generators do not promise the same numbers from one version to the next.
    """
    step = max(1, _BLOCK_BYTES // width)
    for block, start in enumerate(range(0, rows, step)):
        stream = shake_128(f"{seed} {block}".encode()).digest(min(step, rows - start) * width)
        yield np.frombuffer(stream, np.uint8).reshape(-1, width)


def tidy(value: float) -> float:
    """Round to 12 significant digits, past which mathematical libraries disagree."""
    return float(f"{finite(value):.12g}") + 0.0
