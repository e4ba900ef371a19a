"""Writing to a terminal. Text from users, models and programs never acts as a control sequence."""

import sys
from collections.abc import Iterable
from typing import TYPE_CHECKING

import msgspec

from ledger.api import text
from ledger.api.progress import note as note
from ledger.audit.tables import CONTROLS, Section, Table, count
from ledger.audit.tables import one_line as one_line
from ledger.audit.tables import printable as printable

if TYPE_CHECKING:
    from ledger.api.use_cases.drafting import Plan
    from ledger.audit.analysis.accounting import Account

_FILES_LISTED = 12


def say(line: str = "") -> None:
    """Write a result to standard output."""
    print(printable(line, sys.stdout.encoding))


def emit(exact: str) -> None:
    """Write exact bytes, such as a signed note, whatever the terminal's encoding."""
    sys.stdout.flush()
    sys.stdout.buffer.write(exact.encode())
    sys.stdout.buffer.flush()


def as_json(value: object, indent: int = 0) -> str:
    encoded = msgspec.json.format(msgspec.json.encode(value), indent=indent).decode()
    return CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", encoded)


def say_json(value: object) -> None:
    emit(as_json(value, indent=2) + "\n")


def say_list(title: str, lines: Iterable[str]) -> None:
    if lines := list(lines):
        say_parts(Section(title, lines))


def say_parts(*parts: Table | Section) -> None:
    say(text.render(parts))


def say_account(stage: str, trials: "Account") -> None:
    say(
        f"{stage}: {trials.completed:,} of {trials.planned:,} trials completed, "
        f"{trials.failed:,} failed, {trials.missing:,} missing"
        + (f", {trials.not_needed:,} not needed." if trials.not_needed else ".")
        + ("" if trials.missing else f" Next: ledger analyze {stage}")
    )


def say_plan(plan: "Plan") -> None:
    say(
        f"Stage {plan.stage}: {count(plan.trials, 'trial')}, from {count(plan.items, 'item')} in "
        f"{count(plan.clusters, 'cluster')}, {count(plan.conditions, 'condition')} and "
        f"{count(plan.repeats, 'repeat')}; {count(plan.hypotheses, 'hypothesis', 'hypotheses')}."
    )
    names = [
        name + " (sealed)" * (name in plan.sealed_files) for name in plan.files[:_FILES_LISTED]
    ]
    if (more := len(plan.files) - len(names)) > 0:
        names.append(f"and {more} more, which --json lists")
    say_list("Files, beside the design itself", names)
    alike: dict[str, list[str]] = {}
    for one in plan.tests:
        smallest = f"{one.smallest_p:.3g}" if one.smallest_p >= 1e-12 else "below 1e-12"
        about = f"{one.test}, valid when {one.assumption}. Its smallest possible p is {smallest}."
        alike.setdefault(about, []).append(one.id)
    say_list("Tests", (one_line(f"{', '.join(ids)}: {about}") for about, ids in alike.items()))
    reasons = plan.not_confirmatory.items()
    say_list(
        "What this design costs",
        (one_line(f"{h} is not confirmatory: {why}.") for h, why in reasons),
    )
