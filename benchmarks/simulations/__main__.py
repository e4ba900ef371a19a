"""Measure each design's false support and power. See docs/reference/error-rates.md."""

import argparse
import math
import time
from collections import defaultdict
from collections.abc import Iterator

from benchmarks.simulations import method_1
from benchmarks.simulations.designs import DESIGNS, EARLY_STOPPING, Case
from benchmarks.simulations.shares import Share, print_table
from benchmarks.simulations.studies import EARLY, LEVEL, simulate
from benchmarks.simulations.verdicts import Decider

NULL_STUDIES, EFFECT_STUDIES = 3_000, 600
CLUSTERS, SEEDS, LOOKED_AT = (5, 20, 50, 200), (3, 5, 10, 20), (20, 50, 200)
HEAD = ("Data", "Claim", "Effect", "Test")

# Each test's false support, in the cells whose data meet its assumptions.
Errors = dict[str, list[Share]]


def design_rows(cases: list[Case], sizes: tuple[int, ...], errors: Errors) -> Iterator[list[str]]:
    for case in cases:
        divisor = 4 if case.costly else 1
        for decider in case.deciders:
            row = _labels(case, decider)
            for n in sizes:
                false = simulate(case, decider, n, case.null, NULL_STUDIES // divisor).share
                power = simulate(case, decider, n, case.effect, EFFECT_STUDIES // divisor).share
                row.append(f"{_marked(false)} / {100 * power.value:.0f}")
                if not case.misuse:
                    errors[decider.name].append(false)
            yield row


def early_stopping_rows(errors: Errors) -> Iterator[list[str]]:
    for case in EARLY_STOPPING:
        for decider in case.deciders:
            row = _labels(case, decider)
            for n in LOOKED_AT:
                false = simulate(case, decider, n, case.null, NULL_STUDIES, EARLY).share
                early = simulate(case, decider, n, case.effect, EFFECT_STUDIES, EARLY)
                late = simulate(case, decider, n, case.effect, EFFECT_STUDIES)
                power = f"{100 * early.share.value:.0f} ({100 * late.share.value:.0f})"
                row.append(f"{_marked(false)} / {power} / {100 * early.saved:.0f}")
                errors[decider.name].append(false)
            yield row


def summary_rows(errors: Errors) -> Iterator[list[object]]:
    for name, shares in sorted(errors.items()):
        worst = max(shares, key=lambda share: share.value)
        yield [name, len(shares), sum(share.exceeds(LEVEL) for share in shares), worst]


def _labels(case: Case, decider: Decider) -> list[str]:
    low, high = case.claim.low, case.claim.high
    claim = (
        f"< {high:g}" if math.isinf(low) else f"> {low:g}" if math.isinf(high) else f"± {high:g}"
    )
    name = case.name + " †" * case.costly + " ‡" * case.misuse
    return [name, claim, f"{case.effect:g}", decider.name]


def _marked(false: Share) -> str:
    text = f"{100 * false.value:.1f}"
    return f"**{text}**" if false.exceeds(LEVEL) else text


def main() -> None:
    usual = [*DESIGNS, "early-stopping"]
    known = [*usual, "method-1"]
    parser = argparse.ArgumentParser(prog="simulations", description=__doc__)
    parser.add_argument(
        "tables", nargs="*", help=f"{', '.join(known)}; by default all but the last"
    )
    tables, errors = parser.parse_args().tables or usual, defaultdict(list)
    if unknown := [name for name in tables if name not in known]:
        parser.error(f"there is no table {unknown[0]!r}: choose from {', '.join(known)}")
    for name in tables:
        print(f"## {name}\n")
        if name == "method-1":
            method_1.print_tables()
        elif name == "early-stopping":
            print_table([*HEAD, *(f"n = {n}" for n in LOOKED_AT)], early_stopping_rows(errors))
        else:
            sizes = SEEDS if name == "seeds" else CLUSTERS
            head = [*HEAD, *(f"n = {n}" for n in sizes)]
            print_table(head, design_rows(DESIGNS[name], sizes, errors))
    if errors:
        print("## summary\n")
        head = ["Test", "Cells", "Cells above the level", "Highest false support, %"]
        print_table(head, summary_rows(errors))
    print(f"{time.process_time():.0f} s of processor time.")


if __name__ == "__main__":
    main()
