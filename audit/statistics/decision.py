"""The steps from cluster differences to a decision: the directed test, then Holm's correction."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ledger.audit.statistics.exact import Integers, finite, quantise
from ledger.audit.statistics.signflip import Significance, sign_flip
from ledger.stages.design.hypotheses import Hypothesis

SIGNS = {"greater": 1, "not_less": 1, "less": -1, "not_greater": -1, "different": 0}


def directed_test(
    hypothesis: Hypothesis, differences: Sequence[float], seed: str, scale: float = 0.0
) -> tuple[Significance, bool]:
    """Return the p-value, and whether the differences point the frozen way.

    With a margin they are shifted by it, and only the claimed side counts: p is twice that tail,
    which agrees with a 95% interval, and 1 on the other side.
    """
    sign, margin = SIGNS[hypothesis.direction], hypothesis.margin or 0.0
    shifted = [finite(difference + sign * margin) for difference in differences]
    scale = max(scale, margin)
    result = sign_flip(shifted, seed, scale)
    pointing = bool(points(quantise(shifted, scale)[0], sign))
    return (replace(result, p=1.0) if margin and not pointing else result), pointing


def points(units: Integers, sign: int) -> NDArray[np.bool_]:
    """Say whether each column's sum has this sign, or any if it is 0. A tie with zero has none."""
    total = units.sum(axis=0)
    return np.asarray((total * sign if sign else abs(total)) > np.count_nonzero(units, axis=0))


def holm(p_values: Sequence[float]) -> list[float]:
    """Return Holm's adjusted p-values. Every hypothesis counts, even one that enters with p = 1."""
    count, floor = len(p_values), 0.0
    adjusted = [1.0] * count
    for rank, index in enumerate(sorted(range(count), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min(1.0, (count - rank) * p_values[index]))
    return adjusted
