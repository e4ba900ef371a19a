"""Amounts past which input is refused. docs/reference/limits.md lists them.

The format fixes the first four, so no log has ever gone past them. The others bound the work that
a small input can cause. They say nothing of whether a log is honest, so each can be raised.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache

from ledger.errors import ExpansionError, InputError, LimitError

EVENT_BYTES = 16 << 20
NESTING = 100
BLOB_BYTES = 512 << 20
NOTE_BYTES = 64 << 10

# An archive may expand to the larger of these two. Real ones expand about tenfold.
BUNDLE_FLOOR_BYTES = 1 << 30
BUNDLE_RATIO = 200

VARIABLE = "LEDGER_LIMITS"  # the one place where changes are kept, so child processes have them
LIMITS: dict[str, "Limit"] = {}


@dataclass(frozen=True)
class Limit:
    name: str
    default: int
    error: type[LimitError] = LimitError

    def __post_init__(self) -> None:
        LIMITS[self.name] = self

    @property
    def value(self) -> int:
        return _from_environment(os.environ.get(VARIABLE, "")).get(self.name, self.default)

    def require(self, amount: int, found: str, *, extra: int = 0) -> None:
        """Refuse an `amount` over the limit plus `extra`. In `found`, "{}" stands for it."""
        if amount > (most := self.value + extra):
            shown = f"{amount:,}" if amount < 10**18 else "over 10^18"
            raise self.refusal(f"{found.replace('{}', shown)}, and the limit is {most:,}", amount)

    def refusal(self, found: str, enough: int | None = None) -> LimitError:
        """Return the error that says what was found, and how to raise this limit."""
        value = enough if enough and enough < 10**18 else "N"
        return self.error(
            f"{found}. If you expect that, raise the limit {self.name!r}: "
            f"`ledger --limit {self.name}={value} COMMAND`, or {VARIABLE}={self.name}={value}"
        )


EXPANDED_BYTES = Limit("expanded-bytes", BUNDLE_FLOOR_BYTES, ExpansionError)
LOADED_BYTES = Limit("loaded-bytes", 32 << 20, ExpansionError)
REREAD_BYTES = Limit("reread-bytes", 1 << 30)
DESIGN_BYTES = Limit("design-bytes", 2 << 20)
TABLE_BYTES = Limit("table-bytes", 64 << 20)
TABLE_CELLS = Limit("table-cells", 5_000_000)
FREEZES = Limit("freezes", 500)
CONDITIONS = Limit("conditions", 20_000)
TRIALS = Limit("trials", 2_000_000)
HYPOTHESES = Limit("hypotheses", 10_000)
ANALYSIS_STEPS = Limit("analysis-steps", 20_000_000)
MATCH_SECONDS = Limit("match-seconds", 10)
TEMPLATE_SECONDS = Limit("template-seconds", 10)
TEMPLATE_CHARACTERS = Limit("template-characters", 32_000_000)
SUBPROCESS_BYTES = Limit("subprocess-bytes", 1 << 30)


@contextmanager
def raise_limits(limits: Mapping[str, int]) -> Iterator[None]:
    """Use these limits inside a `with` block, in every thread of this process.

    with ledger.raise_limits({"trials": 5_000_000}):
        study.verify()
    """
    before = os.environ.get(VARIABLE)
    merged = _from_environment(before or "") | parse(_text(limits), "raise_limits")
    if merged:
        os.environ[VARIABLE] = _text(merged)
    try:
        yield
    finally:
        if before is None:
            os.environ.pop(VARIABLE, None)
        else:
            os.environ[VARIABLE] = before


def parse(text: str, place: str) -> dict[str, int]:
    """Read NAME=N, or several with commas between them."""
    found = {}
    for setting in filter(str.strip, text.split(",")):
        name, _, value = (part.strip() for part in setting.partition("="))
        if name not in LIMITS:
            known = ", ".join(LIMITS)
            raise InputError(f"{place}: there is no limit {name!r:.80}; expected one of: {known}")
        digits = value.replace("_", "")
        if not (digits.isascii() and digits.isdigit() and len(digits) <= 18 and int(digits)):
            raise InputError(
                f"{place}: expected {name}=N with a whole number above 0, such as "
                f"{name}={2 * LIMITS[name].default}, and found {setting.strip()!r:.80}"
            )
        found[name] = int(digits)
    return found


@lru_cache(maxsize=1)
def _from_environment(text: str) -> dict[str, int]:
    try:
        return parse(text, VARIABLE)
    except InputError as error:  # which a reader would take for a fault of the log
        raise LimitError(str(error)) from None


def _text(limits: Mapping[str, int]) -> str:
    return ",".join(f"{name}={value}" for name, value in limits.items())
