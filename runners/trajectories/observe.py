"""Recording classified runs from other harnesses, as observations."""

from collections import defaultdict
from pathlib import Path

import msgspec

from ledger.blobs import Blob
from ledger.events import Draft
from ledger.stages.agent.assessment import content_of, flags_for
from ledger.stages.agent.findings import Findings
from ledger.stages.agent.modes import RULES
from ledger.stages.agent.rules.paths import same
from ledger.stages.agent.rules.settings import RuleSettings
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.components import labels_of
from ledger.stages.events.log import StudyLog
from ledger.stages.events.records import Observed


class Observer:
    def __init__(self, log: StudyLog, rules: RuleSettings) -> None:
        self._writer, self._rules = log.writer, msgspec.json.encode(rules.settings())
        self._known: dict[tuple[str, str], dict[str, int]] = defaultdict(dict)
        for event in log.history().observations:
            key = event.blobs["trajectory"], event.blobs["rules"]
            self._known[key][event.record.source] = event.seq
        self.added = 0

    def record(self, source: str, trajectory: Trajectory, findings: Findings) -> int:
        """Record a run, unless the study has it under the same settings. Return its event."""
        content = content_of(trajectory, findings) | {"rules": self._rules}
        blobs = {name: Blob.of(value) for name, value in content.items()}
        known = self._known[blobs["trajectory"].ref, blobs["rules"].ref]
        # A name starts at the path that was given, so one file can have several.
        for name, seq in known.items():
            if same(name, source):
                return seq
        observed = Observed(source, labels_of(RULES.newest(RULES)))
        with self._writer.transaction() as transaction:
            seq = transaction.add(Draft.of(observed, blobs)).seq
            for flag in flags_for(findings, event=seq):
                transaction.add(Draft.of(flag))
        known[source], self.added = seq, self.added + 1
        return seq


def public_name(source: str, given: Path) -> str:
    """Return `source` without the folders above `given`, which may name the user."""
    rest = f"/{source}" if given == Path() else source.removeprefix(str(given))
    return (given.resolve().name + rest).encode(errors="replace").decode()
