"""Verifying a study. This alone makes the type that analyses take."""

from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from audit.agent.recheck import recheck_observations
from audit.commitments import check_folder
from audit.conduct import Conduct
from audit.findings import Findings, Recheck
from audit.outside import Outside, check_outside
from audit.protocols import auditor_of
from audit.tables import count
from ledger import Log, VerificationError, VerifiedLog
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
    verified = log.verify()
    return Verifier(verified, log.folder, outside).check(verified)


class Verifier:
    """Verifies a growing log, at the cost of its new events. Once it has raised, make another."""

    def __init__(self, log: VerifiedLog, folder: Path | None, outside: Outside | None) -> None:
        self._conduct, self._folder, self._outside = Conduct(log), folder, outside or Outside()
        self._readable: object = None
        self._rechecks: dict[str, tuple[int, Recheck]] = {}  # with how many outcomes each covers
        self._observed = 0, Recheck()

    def check(self, log: VerifiedLog) -> VerifiedStudy:
        """`log` extends the last one. All results share one history, which this moves on."""
        self._conduct.follow(log)
        history, findings = self._conduct.history, Findings()
        if self._readable != (readable := history.readable()):
            self._readable, self._rechecks, self._observed = readable, {}, (0, Recheck())
        findings.established += [
            f"The chain, tree and blobs of {count(log.size, 'event')} are whole, and signed by "
            f"{log.keys[-1]}.",
            "Every trial was recorded after its freeze, is in its plan, and finished at most once.",
        ]
        if self._folder is not None:
            check_folder(history, self._folder, findings)
        for stage in history.stages.values():
            findings.add(stage.name, "outcome", self._recheck(history, stage))
            _disclose_seal(stage, findings)
        done, observed = self._observed
        if done < len(history.observations):
            observed.extend(recheck_observations(history, done))
            self._observed = len(history.observations), observed
        findings.add("Observations", "classification", observed)
        check_outside(history, self._outside, findings)
        _disclose(history, findings)
        if findings.problems:
            raise VerificationError(list(dict.fromkeys(findings.problems))[:20], log.size)
        return VerifiedStudy(history, findings.established, findings.not_established, _VERIFIED)

    def _recheck(self, history: History, stage: Stage) -> Recheck:
        done, recheck = self._rechecks.get(stage.name, (0, Recheck()))
        if new := list(islice(reversed(stage.outcomes.items()), len(stage.outcomes) - done)):
            only_new = replace(stage, outcomes=dict(reversed(new)))
            recheck.extend(auditor_of(stage).recheck(history, only_new))
        self._rechecks[stage.name] = len(stage.outcomes), recheck
        return recheck


def _disclose_seal(stage: Stage, findings: Findings) -> None:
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
