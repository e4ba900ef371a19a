"""Verifying a study. This alone makes the type that analyses take."""

from dataclasses import dataclass, field

from audit.agent.recheck import recheck_observations
from audit.commitments import check_folder
from audit.conduct import replay_rules
from audit.findings import Findings
from audit.outside import Outside, check_outside
from audit.protocols import auditor_of
from audit.tables import count
from ledger import Log, VerificationError
from ledger.events import Restored
from stages.history import History, Stage

_VERIFIED = object()


@dataclass(frozen=True)
class VerifiedStudy:
    """A log that is whole, is signed, and kept the protocol."""

    history: History
    established: list[str]
    not_established: list[str]
    _proof: object = field(repr=False)

    def __post_init__(self) -> None:
        if self._proof is not _VERIFIED:
            raise RuntimeError("only audit.study.verify makes a VerifiedStudy")


def verify(log: Log, outside: Outside | None = None) -> VerifiedStudy:
    """Raises VerificationError, with the first bad event first. Runs nothing that the log holds."""
    history = replay_rules(log.verify())
    verified, findings = history.log, Findings()
    findings.established += [
        f"The chain, tree and blobs of {count(verified.size, 'event')} are whole, and signed by "
        f"{verified.keys[-1]}.",
        "Every trial came after its freeze, is in its plan, and finished at most once.",
    ]
    if log.folder is not None:
        check_folder(history, log.folder, findings)
    for stage in history.stages.values():
        _recheck(history, stage, findings)
    findings.add("Observations", "classification", recheck_observations(history))
    check_outside(history, outside or Outside(), findings)
    _disclose(history, findings)
    if findings.problems:
        raise VerificationError(list(dict.fromkeys(findings.problems))[:20], verified.size)
    return VerifiedStudy(history, findings.established, findings.not_established, _VERIFIED)


def _recheck(history: History, stage: Stage, findings: Findings) -> None:
    findings.add(stage.name, "outcome", auditor_of(stage).recheck(history, stage))
    if stage.sealed:
        findings.not_established.append(f"{stage.name}: its withheld files are still sealed.")
    elif stage.revealed is not None:
        findings.established.append(f"{stage.name}: the revealed files are those that were frozen.")


def _disclose(history: History, findings: Findings) -> None:
    if redacted := len(history.log.redacted):
        findings.not_established.append(f"What {count(redacted, 'redacted blob')} held.")
    findings.not_established += [
        f"What was given up when an older copy was restored, at event {event.seq}."
        for event in history.upkeep
        if isinstance(event.record, Restored)
    ]
    findings.not_established.append("That no pilot was run in another ledger, or in none.")
