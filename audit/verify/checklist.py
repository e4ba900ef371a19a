"""What a verification has established so far, and what it could not check."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import msgspec

from ledger import InputError, Problem, UnreadableError
from ledger.audit.tables import count
from ledger.errors import NewerError

# What recomputing raises when the recorded content is not what it should be.
_UNUSABLE = InputError, LookupError, ValueError, RecursionError, re.error, msgspec.MsgspecError


@dataclass
class Recheck:
    """The result of recomputing outcomes. Each is reproduced, differs, or is left unchecked."""

    problems: list[Problem] = field(default_factory=list)  # of those that differ
    reproduced: int = 0
    # How many there are of each thing that could not be checked, by a phrase that follows a count.
    unchecked: Counter[str] = field(default_factory=Counter)
    # The same for events that several outcomes may share, so that each counts once.
    unchecked_events: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))

    @contextmanager
    def recomputing(self, seq: int, if_unreadable: str) -> Iterator[None]:
        """Count the outcome at event `seq` by how the block ends. ValueError means it differs."""
        try:
            yield
            self.reproduced += 1
        except UnreadableError:
            self.unchecked[if_unreadable] += 1
        except NewerError as error:
            self.unchecked[f"outcomes could not be recomputed: {error}"] += 1
        except _UNUSABLE as error:
            self.problems.append(Problem(seq, str(error)))

    def extend(self, later: "Recheck") -> None:
        self.problems += later.problems
        self.reproduced += later.reproduced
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
        if recheck.reproduced:
            checked = count(recheck.reproduced, noun)
            self.established.append(f"{about}: {checked} recomputed from what was recorded.")
        amounts = {what: len(events) for what, events in recheck.unchecked_events.items()}
        self.not_established += [
            f"{about}: {amount:,} {what}."
            for what, amount in sorted({**amounts, **recheck.unchecked}.items())
            if amount
        ]
