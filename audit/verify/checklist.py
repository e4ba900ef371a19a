"""What a verification has found so far, and what it could not."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from ledger import Problem
from ledger.audit.tables import count


@dataclass
class Recheck:
    """A stage's outcomes, recomputed from what was recorded."""

    problems: list[Problem] = field(default_factory=list)
    checked: int = 0  # outcomes
    # How many there are of each thing that could not be checked, by a phrase that follows a count.
    unchecked: Counter[str] = field(default_factory=Counter)
    # The same for events that several outcomes may share, so that each counts once.
    unchecked_events: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    def extend(self, later: "Recheck") -> None:
        self.problems += later.problems
        self.checked += later.checked
        self.unchecked.update(later.unchecked)
        for what, events in later.unchecked_events.items():
            self.unchecked_events[what] |= events


@dataclass
class Checklist:
    problems: list[Problem] = field(default_factory=list)
    established: list[str] = field(default_factory=list)
    not_established: list[str] = field(default_factory=list)

    def add(self, about: str, noun: str, recheck: Recheck) -> None:
        self.problems += recheck.problems
        if recheck.checked:
            checked = count(recheck.checked, noun)
            self.established.append(f"{about}: {checked} recomputed from what was recorded.")
        amounts = {what: len(events) for what, events in recheck.unchecked_events.items()}
        self.not_established += [
            f"{about}: {amount:,} {what}."
            for what, amount in sorted({**amounts, **recheck.unchecked}.items())
            if amount
        ]
