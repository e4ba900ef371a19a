"""What a user waits for at the terminal, beside SciPy."""

import random
import subprocess
import sys
from collections.abc import Iterator

from samples import command, finished_study
from table import Setting, faster, race, relative


def signflip(setting: Setting) -> Iterator[str]:
    import numpy as np
    from scipy.stats import permutation_test

    from ledger.audit.statistics.signflip import FLIPS, sign_flip

    chance = random.Random(1)
    differences = [chance.gauss(0.2, 1) for _ in range(49)]

    def theirs() -> float:
        return permutation_test(
            (differences,), np.sum, permutation_type="samples", vectorized=True, n_resamples=FLIPS
        ).pvalue

    found = sign_flip(differences, "bench")
    assert "seeded" in found.method, "on a lattice the test is exact, and far quicker"
    assert abs(found.p - theirs()) < 0.02
    ours, scipy = race(2 * setting.rounds, lambda: sign_flip(differences, "bench"), theirs)
    work = f"Sign-flip test, 49 clusters, {FLIPS:,} flips"
    yield faster(work, ours.wall, "SciPy `permutation_test`", scipy.wall)


def start(setting: Setting) -> Iterator[str]:
    study = finished_study(setting, 98)
    helped, status, scipy = race(
        2 * setting.rounds,
        lambda: command("--help"),
        lambda: command("-C", study, "status"),
        lambda: subprocess.run([sys.executable, "-c", "import scipy.stats"], check=True),
    )
    yield relative("`ledger --help`", helped.wall, "`import scipy.stats`", scipy.wall)
    yield relative("`ledger status`, 98 trials", status.wall, "`import scipy.stats`", scipy.wall)
