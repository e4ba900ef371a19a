"""How often method 1 errs when there is nothing to find. See docs/explanation/statistics.md.

Every p-value, correction and interval comes from the functions that `ledger analyze` calls.
"""

from collections.abc import Callable, Iterable

import numpy as np
from numpy.random import RandomState
from numpy.typing import NDArray

from benchmarks.simulations.shares import Share, print_table, seeded
from ledger.audit.statistics.decision import directed_test, holm
from ledger.audit.statistics.intervals import estimate
from ledger.stages.design.hypotheses import Hypothesis

ALPHA = 0.05
FAMILY = 3
CLUSTERS = (6, 10, 20, 30, 50)
STUDIES = 4_000
COSTLY_STUDIES = 1_000  # above 20 clusters each study takes resamples, and mostly 600,000 flips
MARGINS = ((0.5, 0.1), (0.9, 0.1), (1.0, 0.1), (1.0, 0.05))  # the control's rate, and the margin

# Each gives the differences of n clusters, whose true mean is zero.
METRICS: dict[str, Callable[[RandomState, int], NDArray[np.float64]]] = {
    "Normal": lambda random, n: random.normal(size=n) - random.normal(size=n),
    "Skewed, arms alike": lambda random, n: random.lognormal(size=n) - random.lognormal(size=n),
    "0/1": lambda random, n: 1.0 * random.binomial(1, 0.7, n) - random.binomial(1, 0.7, n),
    "Skewed differences": lambda random, n: random.exponential(size=n) - 1,
}


def under_the_null(metric: str, clusters: int, studies: int) -> tuple[Share, Share]:
    """The share of families with a supported hypothesis, and of intervals that hold zero."""
    random, hypothesis = seeded(metric, clusters), _hypothesis("different")
    errors = covered = 0
    for study in range(studies):
        family = [METRICS[metric](random, clusters).tolist() for _ in range(FAMILY)]
        tests = [directed_test(hypothesis, values, f"{study} flips") for values in family]
        adjusted = holm([test.p for test, _ in tests])
        errors += any(p < ALPHA and way for p, (_, way) in zip(adjusted, tests, strict=True))
        for values in family:
            found = estimate(values, f"{study} bootstrap")
            assert found.low is not None
            assert found.high is not None
            covered += found.low <= 0 <= found.high
    return Share(errors, studies), Share(covered, studies * FAMILY)


def at_the_margin(rate: float, margin: float, clusters: int, studies: int) -> Share:
    """How often a 0/1 treatment that is worse by exactly the margin is called no worse."""
    random, hypothesis = seeded(rate, margin, clusters), _hypothesis("not_less", margin)
    treatment = random.binomial(1, rate - margin, (studies, clusters))
    differences = np.sort(treatment - random.binomial(1, rate, (studies, clusters)), axis=1)
    errors = 0
    # The test is exact here and ignores order, so equal studies need it only once.
    for values, times in zip(*np.unique(differences, axis=0, return_counts=True), strict=True):
        test, pointing = directed_test(hypothesis, values.tolist(), "0 flips", 1.0)
        errors += int(times) * (pointing and holm([test.p])[0] < ALPHA)
    return Share(errors, studies)


def _hypothesis(direction: str, margin: float | None = None) -> Hypothesis:
    arms = {"treatment": {"arm": "b"}, "control": {"arm": "a"}}
    claim = {"direction": direction} | ({"margin": margin} if margin else {})
    return Hypothesis.model_validate({"id": "H", "metric": "score"} | arms | claim)


def _print_table(corner: str, rows: dict[str, Iterable[Share]]) -> None:
    head = [corner, *(f"{n} clusters" for n in CLUSTERS)]
    print_table(head, ([name, *shares] for name, shares in rows.items()))


def print_tables() -> None:
    cells = {
        name: [under_the_null(name, n, STUDIES if n <= 20 else COSTLY_STUDIES) for n in CLUSTERS]
        for name in METRICS
    }
    for index, corner in enumerate(("Family-wise error, %", "Coverage, %")):
        _print_table(corner, {name: [cell[index] for cell in row] for name, row in cells.items()})
    _print_table(
        "Error at the margin, %",
        {
            f"Control {rate:g}, margin {margin:g}": [
                at_the_margin(rate, margin, n, STUDIES) for n in CLUSTERS
            ]
            for rate, margin in MARGINS
        },
    )
