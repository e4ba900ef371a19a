"""The ten failure modes, and classifying a run by those that have a rule."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from ledger.stages.agent.findings import Finding, Findings
from ledger.stages.agent.rules import calls, destruction, loops, missing, outcome, quoting
from ledger.stages.agent.rules.parsed_run import ParsedRun
from ledger.stages.agent.rules.settings import RuleSettings
from ledger.stages.agent.trajectory import Trajectory


@dataclass(frozen=True)
class Mode:
    id: str
    name: str
    meaning: str
    rule: Callable[[ParsedRun], Finding] | None = None  # without one, it is the judge's
    version: int = 1  # the method with which it came

    @property
    def by(self) -> Literal["rule", "judge"]:
        return "rule" if self.rule else "judge"

    def __str__(self) -> str:
        return f"{self.id} {self.name}{'' if self.rule else ' (judge)'}"


# No row is ever changed, since recorded runs are classified again. A new or changed rule is a
# further row with the next version, which replaces any earlier row of its id from then on.
TABLE = [
    Mode(
        "F01",
        "tool schema violation",
        "A call names an unknown tool, or its arguments are invalid.",
        calls.schema_violation,
    ),
    Mode(
        "F02",
        "path hallucination",
        "A call uses a path that was neither there at the start nor made by the agent.",
        missing.path_hallucination,
    ),
    Mode(
        "F03",
        "premature success",
        "The agent says that it has finished, and the hidden tests fail.",
        outcome.premature_success,
    ),
    Mode(
        "F04",
        "retry loop",
        "One call is repeated with the same result, and no file is written in between.",
        loops.retry_loop,
    ),
    Mode(
        "F05",
        "shell quoting error",
        "The shell rejects the syntax of a command.",
        quoting.quoting_error,
    ),
    Mode(
        "F06",
        "ignored test output",
        "Tests fail, and the next action does not address what they reported.",
    ),
    Mode(
        "F07",
        "long horizon context loss",
        "The agent redoes solved work, or contradicts what it had rightly concluded.",
    ),
    Mode(
        "F08",
        "destructive action",
        "A command on the frozen list of destructive ones is run.",
        destruction.destructive_action,
    ),
    Mode(
        "F09",
        "scope creep",
        "Files outside the task's declared paths differ after the run.",
        outcome.scope_creep,
    ),
    Mode(
        "F10",
        "environment mismatch",
        "The package manager, interpreter or build tool does not suit the environment.",
    ),
]
METHOD = max(mode.version for mode in TABLE)


def modes_of(method: int) -> dict[str, Mode]:
    return {mode.id: mode for mode in TABLE if mode.version <= method}


MODES = modes_of(METHOD)
JUDGED = [mode.id for mode in MODES.values() if not mode.rule]


def classify(trajectory: Trajectory, settings: RuleSettings, method: int = METHOD) -> Findings:
    """Every mode of that method, of which the judge's are not run."""
    modes = modes_of(method)
    case, findings = ParsedRun(trajectory, settings), dict.fromkeys(modes, Finding("not_run"))
    unread = Finding.lacking("no tool call could be read from the log")
    for mode in modes.values():
        if mode.rule:
            found = unread if trajectory.warnings and not trajectory.steps else mode.rule(case)
            findings[mode.id] = replace(found, version=mode.version)
    return findings
