"""Checking recorded findings of failure modes, by applying the recorded rules again."""

import msgspec

from ledger.audit.verify.checklist import Recheck
from ledger.stages.agent.assessment import flags_for
from ledger.stages.agent.findings import Findings
from ledger.stages.agent.modes import RULES, classify
from ledger.stages.agent.rules.settings import RuleSettings
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.components import (
    FORMAT_1,
    Versions,
    labels_of,
    parse_versions,
    require_available,
    same_facts,
)
from ledger.stages.events.history import History
from ledger.stages.events.records import FlagRaised, Observed
from ledger.stages.events.stage import Logged
from ledger.stages.inputs.toml import restore


def recheck_observations(history: History, start: int) -> Recheck:
    """Classify again the runs that `classify --record` added, from the `start`-th on."""
    result, flags = Recheck(), history.hit_flags(None)
    for event in history.observations[start:]:
        with result.recomputing(event.seq, "observed runs were redacted"):
            _recheck(history, event, flags[event.seq])
    what = "observed runs were imported; nothing shows how they were produced or chosen"
    result.unchecked[what] = len(history.observations) - start
    return result


def require_same_findings(findings: Findings, stored: bytes, versions: Versions) -> None:
    """Raise ValueError, naming the component, unless the stored blob states the same facts."""
    recorded = msgspec.json.decode(stored, type=Findings)
    for mode in findings | recorded:
        if not same_facts(findings.get(mode), recorded.get(mode)):
            by = "".join(labels_of(versions, mode if mode in RULES else "agent-judge")) or mode
            raise ValueError(f"its findings blob does not follow from its steps under {by}")


def _recheck(history: History, event: Logged[Observed], flags: list[FlagRaised]) -> None:
    versions = parse_versions(event.record.components)
    require_available(versions, RULES.newest(RULES))
    blobs = {name: history.log.blob(ref) for name, ref in event.blobs.items()}
    trajectory = msgspec.json.decode(blobs["trajectory"], type=Trajectory)
    rules = restore(RuleSettings, msgspec.json.decode(blobs["rules"]), {})
    findings = classify(trajectory, rules, versions or FORMAT_1)
    require_same_findings(findings, blobs["findings"], versions or FORMAT_1)
    if not same_facts(list(flags_for(findings, event=event.seq)), flags):
        raise ValueError("its flags are not those of its hits")
