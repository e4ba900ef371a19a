"""The seven rules: pure functions of a trajectory."""

from collections.abc import Callable

from msgspec.structs import replace

from stages.agent.modes import MODES, Finding, Findings
from stages.agent.rules.calls import schema_violation
from stages.agent.rules.case import Case
from stages.agent.rules.destruction import destructive_action
from stages.agent.rules.loops import retry_loop, steady
from stages.agent.rules.missing import path_hallucination
from stages.agent.rules.outcome import premature_success, scope_creep
from stages.agent.rules.quoting import quoting_error
from stages.agent.rules.settings import RuleSettings
from stages.agent.trajectory import Trajectory

__all__ = ["RULES", "RuleSettings", "classify", "steady"]

# Each rule with its version, which rises whenever a run could be classified differently.
RULES: dict[str, tuple[Callable[[Case], Finding], int]] = {
    "F01": (schema_violation, 1),
    "F02": (path_hallucination, 1),
    "F03": (premature_success, 1),
    "F04": (retry_loop, 1),
    "F05": (quoting_error, 1),
    "F08": (destructive_action, 1),
    "F09": (scope_creep, 1),
}


def classify(trajectory: Trajectory, settings: RuleSettings) -> Findings:
    """All ten modes, of which the judge's are not run."""
    case = Case(trajectory, settings)
    unread = trajectory.warnings and not trajectory.steps
    findings = dict.fromkeys(MODES, Finding("not_run"))
    for mode, (rule, version) in RULES.items():
        found = Finding.lacking("no tool call could be read from the log") if unread else rule(case)
        findings[mode] = replace(found, version=version)
    return findings
