"""The event that records a run of the author's own analysis script."""

from typing import Final

from msgspec import Struct

from ledger.stages.events.records import Environment, OfStage

MOST_FIGURES: Final = 100
FIGURES_BYTES: Final = 32 << 20  # together
RESULT_BYTES: Final = 1 << 20


class ScriptFinished(OfStage, frozen=True):
    """Blobs: `result` and `details`, or else `error`; any `output`; and `figure:N`, from 1."""

    TYPE = "ledger.script.finished"
    environment: Environment
    cause: str | None = None  # of its failure, in a word


class ScriptDetails(Struct, frozen=True):
    """The blob `details`. The script chose this text, so it must be possible to seal it."""

    figures: list[str] = []  # the names of the files that it saved
    notes: list[str] = []  # what was not recorded as the script gave it


def figure_role(number: int) -> str:
    return f"figure:{number}"
