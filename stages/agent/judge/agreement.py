"""How far the judge's replicates agree with one another."""

from collections.abc import Iterable, Sequence
from fractions import Fraction

from msgspec import Struct


class Agreement(Struct, frozen=True):
    runs: int  # with two or more votes
    unanimous: float | None  # the share of those; None if there are none
    kappa: float | None  # Fleiss'; None unless both verdicts occur


def agreement(votes: Iterable[Sequence[bool]]) -> Agreement:
    """Measure agreement from each run's votes on one mode. A run that lacks one weighs the same."""
    counts = [(sum(run), len(run)) for run in votes if len(run) > 1]
    if not counts:
        return Agreement(0, None, None)
    runs = len(counts)
    unanimous = sum(yes in (0, cast) for yes, cast in counts) / runs
    share = sum(Fraction(yes, cast) for yes, cast in counts) / runs
    # The chance that two votes differ: on one run, and drawn from all runs.
    within = sum(Fraction(2 * yes * (cast - yes), cast * (cast - 1)) for yes, cast in counts) / runs
    overall = 2 * share * (1 - share)
    return Agreement(runs, unanimous, float(1 - within / overall) if overall else None)
