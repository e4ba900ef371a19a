"""The simulated designs: for each, the data, the claim, the truth and the tests."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.simulations import populations as data
from benchmarks.simulations.populations import UNIT, Draw, corpus, one_arm, paired, unpaired
from benchmarks.simulations.verdicts import (
    BOUNDED,
    OLD_MARGIN,
    OLD_SIDE_CONDITION,
    SIGN_FLIP,
    T_FLOOR,
    T_GUARD,
    Decider,
    T,
)
from ledger.audit.statistics.inference import Claim


@dataclass(frozen=True)
class Case:
    """One kind of data. Under the null, the truth is at the claim's lower end, or its only one."""

    name: str
    draw: Draw
    claim: Claim
    effect: float  # the truth when power is measured
    deciders: Sequence[Decider]
    costly: bool = False  # it gets a quarter of the studies
    misuse: bool = False  # the data break an assumption of the test, on purpose

    @property
    def null(self) -> float:
        return self.claim.low if math.isfinite(self.claim.low) else self.claim.high


ABOVE, NO_WORSE, WITHIN = Claim(0), Claim(-0.1), Claim(-0.1, 0.1)
EXACT = (SIGN_FLIP, T_FLOOR)
ZERO_ONE, SCORED = (BOUNDED, T_GUARD), (BOUNDED, T)
MARGIN, SIDE = (OLD_MARGIN,), (OLD_SIDE_CONDITION,)

# fmt: off
DESIGNS = {
    "paired": [
        Case("Normal", paired(data.normal, 0), ABOVE, 0.5, EXACT),
        Case("Log-normal, control 1", paired(data.log_normal, 1), ABOVE, 0.5, EXACT),
        Case("0/1, control 0.05", paired(data.binary, 0.05), ABOVE, 0.1, EXACT),
        Case("Unequal clusters, control 0.7", paired(data.unequal_clusters, 0.7), ABOVE, 0.15,
             EXACT),
        Case("Constant against log-normal", paired(data.constant, 1, control=data.log_normal),
             ABOVE, 0.5, [SIGN_FLIP], misuse=True),
        Case("Constant against log-normal", paired(data.constant, 1, control=data.log_normal),
             ABOVE, 0.5, [T_FLOOR]),
    ],
    "margin": [
        Case("0/1, control 0.5", paired(data.binary, 0.5, UNIT), NO_WORSE, 0, MARGIN + ZERO_ONE),
        Case("0/1, control 0.95", paired(data.binary, 0.95, UNIT), NO_WORSE, 0, MARGIN + ZERO_ONE),
        Case("0/1, control 1", paired(data.binary, 1, UNIT), Claim(-0.02), 0, MARGIN + ZERO_ONE),
        Case("Ratings, control 0.8", paired(data.ratings, 0.8, UNIT), NO_WORSE, 0, MARGIN + SCORED),
        Case("Rare losses, control 0.95", paired(data.rare_losses, 0.95, UNIT), Claim(-0.05), 0,
             MARGIN + SCORED),
    ],
    "constant": [
        Case("0/1", one_arm(data.binary, UNIT), Claim(0.5), 0.7, ZERO_ONE),
        Case("0/1", one_arm(data.binary, UNIT), Claim(0.9), 0.97, ZERO_ONE),
        Case("Unequal clusters", one_arm(data.unequal_clusters, UNIT), Claim(0.8), 0.9, ZERO_ONE),
        Case("Skewed scores", one_arm(data.skewed_scores, UNIT), Claim(0.9), 0.97, SCORED),
        Case("Rare losses", one_arm(data.rare_losses, UNIT), Claim(0.9), 0.945, SCORED),
        Case("Log-normal", one_arm(data.log_normal), Claim(high=1), 0.7, [T]),
    ],
    "equivalence": [
        Case("0/1, control 0.95", paired(data.binary, 0.95, UNIT), WITHIN, 0, ZERO_ONE),
        Case("Ratings, control 0.8", paired(data.ratings, 0.8, UNIT), WITHIN, 0, SCORED),
        Case("Normal", paired(data.normal, 0), Claim(-0.5, 0.5), 0, [T]),
    ],
    "side-condition": [
        Case("0/1", one_arm(data.binary, UNIT), Claim(high=0.1), 0.02, SIDE + ZERO_ONE),
        Case("0/1", one_arm(data.binary, UNIT), Claim(high=0.02), 0.002, SIDE + ZERO_ONE),
        Case("Ratings", one_arm(data.ratings, UNIT), Claim(high=0.05), 0.01, SIDE + SCORED,
             costly=True),
    ],
    "interaction": [
        Case("Normal", data.interaction(data.normal, 0, 1), ABOVE, 0.7, [T_FLOOR]),
        Case("Log-normal, from 1 by 1", data.interaction(data.log_normal, 1, 1), ABOVE, 2,
             [T_FLOOR]),
        Case("0/1, from 0.3 by 0.1", data.interaction(data.binary, 0.3, 0.1), ABOVE, 0.3,
             [T_FLOOR]),
        Case("0/1, from 0.01 by 0.02", data.interaction(data.binary, 0.01, 0.02), ABOVE, 0.15,
             [T_FLOOR]),
    ],
    "unpaired": [
        Case("Normal, thrice the control's spread",
             unpaired(data.wide_normal, 0, control=data.normal), ABOVE, 1, [T]),
        Case("Log-normal, control 1", unpaired(data.log_normal, 1), ABOVE, 0.5, [T]),
        Case("Log-normal, control 1 and 4n", unpaired(data.log_normal, 1, times=4),
             Claim(high=0), -0.4, [T]),
        Case("0/1, control 0.1", unpaired(data.binary, 0.1), ABOVE, 0.15, [T]),
        Case("0/1, control 0.9 and 4n", unpaired(data.binary, 0.9, times=4), ABOVE, 0.08, [T]),
        Case("0/1, control 0.95", unpaired(data.binary, 0.95, UNIT), NO_WORSE, 0, ZERO_ONE,
             costly=True),
        Case("Rare losses, control 0.95", unpaired(data.rare_losses, 0.95, UNIT), Claim(-0.05), 0,
             SCORED, costly=True),
    ],
    "seeds": [
        Case("Seeds as units, paired", paired(data.seed_means, 0.6), ABOVE, 0.15, EXACT),
        Case("Seeds as units, unpaired", unpaired(data.seed_means, 0.6), ABOVE, 0.15, [T]),
        Case("Items as units", paired(data.item_means, 0.6), ABOVE, 0.15, [T_FLOOR], misuse=True),
    ],
    "corpus": [
        Case("Ratio, control 0.1", corpus("ratio", data.errors_per_word, 0.1), Claim(high=0),
             -0.03, [T_FLOOR]),
        Case("Ratio", corpus("ratio", data.errors_per_word), Claim(high=0.1), 0.07, [T]),
        Case("F1, control 0.7", corpus("f1", data.predictions, 0.7), ABOVE, 0.15, [T_FLOOR]),
        Case("F1", corpus("f1", data.predictions), Claim(0.8), 0.9, [T]),
        Case("AUROC, control 0.8", corpus("auroc", data.rankings, 0.8), ABOVE, 0.1, [T_FLOOR]),
        Case("AUROC", corpus("auroc", data.rankings), Claim(0.9), 0.95, [T]),
        Case("pass@3, control 0.6", paired(data.pass_at_3, 0.6), ABOVE, 0.15, [SIGN_FLIP]),
        Case("pass@3", one_arm(data.pass_at_3, UNIT), Claim(0.6), 0.75, [BOUNDED]),
    ],
    "weights": [
        Case("Unequal clusters, control 0.7", data.by_size(paired(data.unequal_clusters, 0.7)),
             ABOVE, 0.15, EXACT),
        Case("Unequal clusters", data.by_size(one_arm(data.unequal_clusters, UNIT)), Claim(0.8),
             0.9, ZERO_ONE),
        Case("Worse when large", data.worse_when_large, Claim(0.8), 0.95, [BOUNDED]),
        Case("Rarely large", data.rarely_large, Claim(0.8), 0.95, [BOUNDED], misuse=True),
    ],
    "log-scale": [
        Case("Times", paired(data.log_times, 0), Claim(high=0), -0.2, EXACT),
        Case("Times", paired(data.log_times, 0), Claim(high=0.1), 0, [T]),
        Case("Times, of which the treatment's stall",
             paired(data.log_times_with_stalls, 0, control=data.log_times), Claim(high=0.1), -0.1,
             [T]),
    ],
}

EARLY_STOPPING = [
    Case("0/1, control 0.5", paired(data.binary, 0.5), ABOVE, 0.2, [SIGN_FLIP]),
    Case("0/1, control 0.5", paired(data.binary, 0.5), ABOVE, 0.3, [SIGN_FLIP]),
    Case("0/1, control 0.95", paired(data.binary, 0.95, UNIT), NO_WORSE, 0, [BOUNDED]),
    Case("0/1", one_arm(data.binary, UNIT), Claim(high=0.1), 0.02, [BOUNDED]),
    Case("Normal", paired(data.normal, 0), ABOVE, 0.5, [T_FLOOR]),
    Case("Log-normal", one_arm(data.log_normal), Claim(high=1), 0.7, [T]),
]
# fmt: on
