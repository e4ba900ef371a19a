"""The ways to decide whether a sample supports a claim, each by the package's own statistics."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ledger.audit.statistics.exact import RESULT_BITS, denoise, tidy
from ledger.audit.statistics.inference import Claim, Test, p_value
from ledger.audit.statistics.intervals import estimate
from ledger.audit.statistics.sample import Sample


@dataclass(frozen=True)
class Decider:
    name: str
    supports: Callable[[Sample, Claim, float], bool]  # at this alpha


def _supports(test: Test, sample: Sample, claim: Claim, alpha: float) -> bool:
    if p_value(test, sample, claim, "0 flips").p >= alpha:
        return False
    return claim.holds(tidy(denoise(sample.mean, sample.magnitude, RESULT_BITS)))


def _tested(test: Test, prepare: Callable[[Sample], Sample] = lambda sample: sample) -> Callable:
    return lambda sample, claim, alpha: _supports(test, prepare(sample), claim, alpha)


def _without_range(sample: Sample) -> Sample:
    return replace(sample, groups=[replace(group, range=None) for group in sample.groups])


def _with_floor(sample: Sample) -> Sample:
    discordant = int(np.count_nonzero(sample.groups[0].values))
    return replace(_without_range(sample), discordant=discordant)


def _with_guard(sample: Sample) -> Sample:
    return replace(_without_range(sample), guard=sample)


def _within_limits(sample: Sample, claim: Claim, alpha: float) -> bool:
    """Say whether method 1's side condition holds: its 95% interval may touch the limits."""
    assert math.isclose(alpha, 0.05)
    found = estimate(sample.groups[0].values, "0 bootstrap")
    return claim.low <= found.low and found.high <= claim.high


SIGN_FLIP = Decider("`sign-flip`", _tested("sign-flip"))
BOUNDED = Decider("`bounded`", _tested("bounded"))
T = Decider("`t`", _tested("t", _without_range))
T_FLOOR = Decider("`t`", _tested("t", _with_floor))  # paired arms with no margin
T_GUARD = Decider("`t`, guarded", _tested("t", _with_guard))  # every trial is 0 or 1
OLD_MARGIN = Decider("method 1", _tested("sign-flip"))  # which shifts by the margin, as it did
OLD_SIDE_CONDITION = Decider("method 1", _within_limits)
