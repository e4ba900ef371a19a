"""Comparing a user's migrated program with the old one, and deciding whether to release it."""

import json
from collections.abc import Mapping, Sequence
from decimal import Decimal
from functools import partial
from typing import Literal, get_args

from msgspec import Struct

from ledger.stages.events.effects import Observation
from ledger.stages.events.gate import Counts, Decision
from ledger.stages.repair.contract import same

Status = Literal["same", "differs", "old_fails", "not_deterministic"]
Aspect = Literal["exit", "output", "files"]


class Input(Struct, frozen=True):
    place: str  # where it came from, such as "line 3"
    text: str  # one JSON value on one line, spelled as its author spelled it
    written_by: str | None = None  # the model, if it is not the user's own


class Runs(Struct, frozen=True):
    """The executions of each program on one input."""

    old: list[Observation]
    new: list[Observation]
    unrepaired: list[Observation]  # the old program on the new runtime, if that can run it


class Comparison(Struct, frozen=True):
    """The judgement on one input, with the executions that show it."""

    place: str
    input: str
    status: Status
    differences: list[Aspect]
    old: Observation
    other: Observation | None  # the new program's; if not deterministic, the old one's again
    unrepaired_passes: bool | None = None
    written_by: str | None = None


class GateOutcome(Struct, frozen=True):
    decision: Decision
    counts: Counts
    unrepaired_passes: bool | None  # on every usable input; None if it was not run
    cases: list[Comparison]


class ProposedInput(Struct, frozen=True):
    input: str
    dropped: str | None  # why


class EdgeInputs(Struct, frozen=True):
    """The inputs that a model wrote from a release note."""

    writer: str
    rejected: str | None  # why the whole reply was unusable
    offered: list[ProposedInput]

    @property
    def kept(self) -> list[str]:
        return [offer.input for offer in self.offered if offer.dropped is None]


def differences(old: Observation, new: Observation) -> list[Aspect]:
    """Return the aspects that differ. Standard error is ignored, as newer runtimes warn more."""
    found: dict[Aspect, bool] = {
        "exit": old.exit != new.exit,
        "output": not _same_output(old.stdout, new.stdout),
        "files": old.files != new.files,
    }
    return [aspect for aspect, differs in found.items() if differs]


def judge(input: Input, runs: Runs) -> Comparison:
    old = runs.old[0]
    comparison = partial(Comparison, input.place, input.text, written_by=input.written_by)
    if all(run.failure() for run in runs.old):
        return comparison("old_fails", [], old, None)
    if again := _first_unlike(old, runs.old):
        return comparison("not_deterministic", differences(old, again), old, again)
    new = _first_unlike(old, runs.new) or runs.new[0]
    found = differences(old, new)
    passes = _first_unlike(old, runs.unrepaired) is None if runs.unrepaired else None
    return comparison("differs" if found else "same", found, old, new, passes)


def decide(runs: Mapping[Input, Runs]) -> GateOutcome:
    cases = [judge(input, its) for input, its in runs.items()]
    statuses = [case.status for case in cases]
    counts = Counts(len(cases), **{status: statuses.count(status) for status in get_args(Status)})
    decision: Decision = "block" if counts.differs else "release" if counts.same else "undecided"
    tried = [case.unrepaired_passes for case in cases if case.unrepaired_passes is not None]
    return GateOutcome(decision, counts, all(tried) if tried else None, cases)


def warnings(outcome: GateOutcome, edges: EdgeInputs | None, *, repaired: bool) -> list[str]:
    """Return the reasons why the inputs may prove less than the decision suggests."""
    found = []
    if edges and not edges.kept:
        why = f"was rejected ({edges.rejected})" if edges.rejected else "held no valid input"
        found.append(
            f"the reply of {edges.writer} {why}, so no edge input was tried, "
            "and the decision rests on your own inputs alone"
        )
    if outcome.unrepaired_passes:
        found.append(
            "the unrepaired program passes too, so these inputs do not exercise the change; "
            "add an input on which the new runtime breaks it"
            if repaired
            else "the unrepaired program passes: either the upgrade does not affect it, "
            "or these inputs do not exercise the change"
        )
    usable = [case.old for case in outcome.cases if case.status in ("same", "differs")]
    if usable and not any(old.stdout.strip() or old.files for old in usable):
        found.append("the old program printed nothing and wrote no file, so little was compared")
    return found


def _first_unlike(old: Observation, runs: Sequence[Observation]) -> Observation | None:
    return next((run for run in runs if differences(old, run)), None)


def _same_output(old: str, new: str) -> bool:
    exactly = partial(json.loads, parse_float=Decimal)  # a float would lose the digits that differ
    try:
        return old == new or same(exactly(old), exactly(new))
    except (ValueError, RecursionError, ArithmeticError):
        return False
