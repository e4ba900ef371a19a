"""Replaying a stage: doing its finished trials again, and comparing. Nothing is appended."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

import msgspec

from ledger import CheckError, UnreadableError
from ledger.blobs import to_text
from ledger.runners.engine.journal import Journal, JournalEntry, logged_entry
from ledger.runners.engine.run import report_changed_software, require_runnable, run_trials
from ledger.runners.engine.runner import RunOptions, runner_for
from ledger.stages.agent.findings import Findings
from ledger.stages.agent.records import Ended, Stepped
from ledger.stages.agent.rules.loops import mask_volatile
from ledger.stages.components import same_facts
from ledger.stages.events.calls import ModelReplied
from ledger.stages.events.history import History, Stage
from ledger.stages.events.log import StudyLog
from ledger.stages.events.records import REDACTED, Executed, TrialFinished
from ledger.stages.freeze.authoring import unseal
from ledger.stages.result import Result


@dataclass(frozen=True)
class Divergence:
    seq: int  # the event that the replay did not reproduce
    trial: str | None
    what: str
    recorded: str
    replayed: str


class ReplayResult(Result, frozen=True):
    ok: bool
    stage: str
    trials: int
    missing: int
    redacted: int  # trials that could not be replayed for that reason
    executions: int
    divergences: list[Divergence]


def replay(log: StudyLog, name: str, options: RunOptions) -> ReplayResult:
    history = log.history()
    stage = history.stage(name)
    require_runnable(stage)
    unseal(log, stage)
    options = replace(options, untrusted=not log.is_ours())
    report_changed_software(stage, options)
    trials = [trial for trial in stage.frozen.trials.values() if trial.id in stage.outcomes]
    completed = {trial for trial, outcome in stage.outcomes.items() if not outcome.record.cause}
    if not trials:
        raise CheckError(f"stage {name} has no finished trial to replay")
    with (
        closing(runner_for(stage.frozen, options)) as runner,
        closing(_ComparingJournal(history, stage)) as journal,
    ):
        runner.resources.caller.completed = completed
        run_trials(runner, journal, trials, f"Replaying {name}")
    found = sorted(journal.divergences, key=lambda divergence: (divergence.seq, divergence.what))
    redacted = journal.redacted
    counts = len(trials) - redacted, len(stage.remaining()), redacted, journal.executions
    return ReplayResult(not found, name, *counts, found)


class _ComparingJournal(Journal):
    def __init__(self, history: History, stage: Stage) -> None:
        super().__init__()
        self._history, self._stage = history, stage
        self.divergences: list[Divergence] = []
        self.executions = self.redacted = 0

    def _recall(self, key: str) -> JournalEntry | None:
        """Only models' replies come from the log. Everything else is done again."""
        seq = self._stage.effects.get(key)
        if seq is not None and isinstance(self._history.event(seq).record, ModelReplied):
            return logged_entry(self._history, seq)
        return None

    def _keep(self, entry: JournalEntry, durable: bool) -> JournalEntry | None:
        match record := entry.record:
            case Executed() if record.effect in self._stage.effects:
                self.executions += 1
                event = self._history.event(self._stage.effects[record.effect])
                self._compare_blob(event.seq, None, "observation", event.blobs, entry)
            case Stepped() | Ended() if record.effect in self._stage.effects:
                return self._compare_step(record, entry)
            case TrialFinished() if record.cause == REDACTED:
                self.redacted += 1
            case TrialFinished():
                self._compare_outcome(record, entry)
        return None

    def _compare_step(self, new: Stepped | Ended, entry: JournalEntry) -> JournalEntry:
        """Compare a step, and return the recorded one, which the recorded replies answer."""
        self.executions += 1
        event = self._history.event(self._stage.effects[new.effect])
        for name in "exit", "failed", "solved":
            pair = [repr(getattr(record, name, None)) for record in (event.record, new)]
            if pair[0] != pair[1]:
                self.divergences.append(Divergence(event.seq, None, name, *pair))
        self._compare_blob(event.seq, None, "result", event.blobs, entry, mask_volatile)
        self._compare_blob(event.seq, None, "changes", event.blobs, entry)
        return logged_entry(self._history, event.seq)

    def _compare_outcome(self, new: TrialFinished, entry: JournalEntry) -> None:
        """Compare outcomes, but not what the trial printed, which often holds timings."""
        event = self._stage.outcomes[new.trial]
        old, trial = event.record, str(self._stage.frozen.trials[new.trial])
        pairs = {"outcome": (old.cause or old.status, new.cause or new.status)}
        if old.status == new.status:
            pairs |= {
                f"metric {name}": (repr(old.metrics.get(name)), repr(new.metrics.get(name)))
                for name in old.metrics | new.metrics
                if old.metrics.get(name) != new.metrics.get(name)
            }
            self._compare_blob(event.seq, trial, "details", event.blobs, entry)
            self._compare_blob(event.seq, trial, "findings", event.blobs, entry, _facts_found)
        self.divergences += [
            Divergence(event.seq, trial, what, *pair)
            for what, pair in pairs.items()
            if pair[0] != pair[1]
        ]

    def _compare_blob(
        self,
        seq: int,
        trial: str | None,
        name: str,
        refs: dict[str, str],
        entry: JournalEntry,
        essence: Callable[[str], object] = str,
    ) -> None:
        frozen, new = self._stage.frozen, entry.blobs.get(name)
        if refs.get(name) == (new.ref if new else None):
            return
        try:
            recorded = to_text(frozen.read(refs[name])) if name in refs else ""
        except UnreadableError as error:
            recorded = f"({error})"
        replayed = to_text(new.content(frozen.seal)) if new else ""
        if not same_facts(essence(recorded), essence(replayed)):
            self.divergences.append(Divergence(seq, trial, name, recorded[:500], replayed[:500]))


def _facts_found(findings: str) -> object:
    try:
        return msgspec.json.decode(findings, type=Findings)
    except msgspec.MsgspecError:  # absent or redacted
        return findings
