"""What a verification has found so far, and what it could not."""

from collections import Counter
from dataclasses import dataclass, field

from audit.tables import count
from ledger import Problem


@dataclass
class Recheck:
    """A stage's outcomes, recomputed from what was recorded."""

    problems: list[Problem] = field(default_factory=list)
    checked: int = 0  # outcomes
    # How many there are of each thing that could not be checked, by a phrase that follows a count.
    unchecked: Counter[str] = field(default_factory=Counter)


@dataclass
class Findings:
    problems: list[Problem] = field(default_factory=list)
    established: list[str] = field(default_factory=list)
    not_established: list[str] = field(default_factory=list)

    def add(self, about: str, noun: str, recheck: Recheck) -> None:
        self.problems += recheck.problems
        if recheck.checked:
            checked = count(recheck.checked, noun)
            self.established.append(f"{about}: {checked} recomputed from what was recorded.")
        self.not_established += [
            f"{about}: {amount:,} {what}." for what, amount in recheck.unchecked.items() if amount
        ]
