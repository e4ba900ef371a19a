"""From cluster differences to a decision: the directed test, then Holm's correction."""

from collections.abc import Sequence
from dataclasses import replace

from ledger.audit.statistics.exact import finite, quantise
from ledger.audit.statistics.signflip import Significance, sign_flip
from ledger.stages.design.hypotheses import Hypothesis

SIGNS = {"greater": 1, "not_less": 1, "less": -1, "not_greater": -1, "different": 0}


def directed_test(
    hypothesis: Hypothesis, differences: Sequence[float], seed: str, scale: float = 0.0
) -> tuple[Significance, bool]:
    """The p-value, and whether the differences point the frozen way.

    With a margin they are shifted by it, and only the claimed side counts: p is twice that tail,
    which agrees with a 95% interval, and 1 on the other side.
    """
    sign, margin = SIGNS[hypothesis.direction], hypothesis.margin or 0.0
    shifted = [finite(difference + sign * margin) for difference in differences]
    scale = max(scale, margin)
    result = sign_flip(shifted, seed, scale)
    # A sum that the test ties with zero points nowhere.
    total = int(quantise(shifted, scale)[0].sum())
    pointing = (total * sign if sign else abs(total)) > result.discordant
    return (replace(result, p=1.0) if margin and not pointing else result), pointing


def holm(p_values: Sequence[float]) -> list[float]:
    """Strict Holm: every hypothesis of the family counts, even one that enters with p = 1."""
    count, floor = len(p_values), 0.0
    adjusted = [1.0] * count
    for rank, index in enumerate(sorted(range(count), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min(1.0, (count - rank) * p_values[index]))
    return adjusted
