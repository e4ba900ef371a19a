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
from ledger.stages.components import Components, Versions

# Recorded runs are classified again, so a changed rule is added to its list as the next version.
RULES = Components[Callable[[ParsedRun], Finding]](
    {
        "F01": [calls.schema_violation],
        "F02": [missing.path_hallucination],
        "F03": [outcome.premature_success],
        "F04": [loops.retry_loop],
        "F05": [quoting.quoting_error],
        "F08": [destruction.destructive_action],
        "F09": [outcome.scope_creep],
    }
)


@dataclass(frozen=True)
class Mode:
    id: str
    name: str
    meaning: str

    @property
    def by(self) -> Literal["rule", "judge"]:
        return "rule" if self.id in RULES else "judge"

    def __str__(self) -> str:
        return f"{self.id} {self.name}{' (judge)' * (self.by == 'judge')}"


_TABLE = [
    Mode(
        "F01",
        "tool schema violation",
        "A call names an unknown tool, or its arguments are invalid.",
    ),
    Mode(
        "F02",
        "path hallucination",
        "A call uses a path that was neither there at the start nor made by the agent.",
    ),
    Mode(
        "F03",
        "premature success",
        "The agent says that it has finished, and the hidden tests fail.",
    ),
    Mode(
        "F04",
        "retry loop",
        "One call is repeated with the same result, and no file is written in between.",
    ),
    Mode(
        "F05",
        "shell quoting error",
        "The shell rejects the syntax of a command.",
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
    ),
    Mode(
        "F09",
        "scope creep",
        "Files outside the task's declared paths differ after the run.",
    ),
    Mode(
        "F10",
        "environment mismatch",
        "The package manager, interpreter or build tool does not suit the environment.",
    ),
]
MODES = {mode.id: mode for mode in _TABLE}
JUDGED = [mode.id for mode in _TABLE if mode.by == "judge"]


def classify(
    trajectory: Trajectory, settings: RuleSettings, versions: Versions | None = None
) -> Findings:
    """Apply the rules that `versions` names, by default the newest. The judge is not run."""
    versions = RULES.newest(RULES) if versions is None else versions
    run, findings = ParsedRun(trajectory, settings), {}
    unread = Finding.lacking("no tool call could be read from the log")
    for name in MODES:
        if name in JUDGED:
            findings[name] = Finding("not_run")
        elif name in versions:
            rule = RULES.at(name, versions)
            found = unread if trajectory.warnings and not trajectory.steps else rule(run)
            findings[name] = replace(found, version=versions[name])
    return findings
