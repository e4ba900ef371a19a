"""Seeing a trial through to its outcome, by starting it again after trouble that is not its own."""

from typing import Literal

from ledger import UnreadableError
from ledger.blobs import Blob
from ledger.runners.clock import awake
from ledger.runners.engine.backlog import Backlog
from ledger.runners.engine.circuit_breaker import CircuitBreaker
from ledger.runners.engine.handle import Handle
from ledger.runners.engine.health import Health, Postponed
from ledger.runners.engine.journal import Closed, Journal, JournalEntry, StopError
from ledger.runners.engine.runner import PROCESS_FAILURES, Outcome, Runner, WorkerLostError
from ledger.runners.machine_trouble import MachineError, Trouble, trouble_behind, trouble_raised
from ledger.runners.sandboxes.channel import WorkerError
from ledger.runners.sandboxes.sandbox import SandboxError
from ledger.stages.design.frozen import Trial
from ledger.stages.events import records
from ledger.stages.events.calls import MODEL_FAILURE
from ledger.stages.models.messages import NoReplyError

_MOST_LOSSES = 3
_STRIKES = 3
_KILLED_SECONDS = 5.0  # for which a trial with no neighbours left must be killed at every attempt


class Supervisor:
    """Runs a backlog's trials, from many threads. A trial that starts again reuses its effects."""

    def __init__(
        self, runner: Runner, journal: Journal, backlog: Backlog, breaker: CircuitBreaker | None
    ) -> None:
        self._runner, self._journal, self._backlog = runner, journal, backlog
        self._breaker, self._options = breaker, runner.options
        self._machine = Health(backlog, runner.options.patience, _STRIKES)

    def run_one(self) -> bool:
        """Take trials until one is off the backlog for good. Return whether it got an outcome."""
        while True:
            trial = self._backlog.take()
            try:
                done = self._run(trial)
            except Postponed:
                self._backlog.postpone(trial)
                continue
            except BaseException:
                self._backlog.finish(trial)
                raise
            self._backlog.finish(trial)
            return done

    def _run(self, trial: Trial) -> bool:
        for _ in range(_MOST_LOSSES):
            try:
                began = awake.seconds()
                while trouble := self._attempt(trial):
                    reason = f"this machine: {trouble.reason}"
                    self._machine.wait(trial.id, reason, began, self._pause)
                return True
            except WorkerLostError as error:
                self._options.progress.note(f"Starting {trial} again: {error}")
            except StopError as error:
                self._journal.stop(error)
                return False
            except Closed:
                return False
        lost = f"trial {trial} lost its worker {_MOST_LOSSES} times; try it with no cluster"
        self._journal.stop(StopError(lost))
        return False

    def _pause(self, reason: str, seconds: float) -> None:
        self._options.progress.countdown(reason, seconds)
        self._journal.pause(seconds)

    def _attempt(self, trial: Trial) -> Trouble | None:
        """Run a trial once. Record its outcome, or return the trouble that may have spoiled it."""
        runner, rejection, trouble = self._runner, None, None
        place = runner.frozen.stage, trial.id, trial.item.id, trial.condition, trial.repeat
        self._journal.record(JournalEntry(records.TrialStarted(*place)), durable=True)
        handle = runner.handle(self._journal, trial.repeat)
        tickets, suspensions = self._machine.begin(), awake.suspensions()
        try:
            outcome = runner.run(trial, handle)
        except UnreadableError as error:
            outcome = Outcome.failure(records.REDACTED, f"what it needs is gone: {error}")
        except NoReplyError as error:
            outcome = Outcome.failure(MODEL_FAILURE, str(error))
            rejection = error if error.rejected else None
        except (OSError, MemoryError, MachineError, WorkerError, SandboxError) as error:
            trouble = trouble_raised(error)
            if isinstance(error, WorkerError | SandboxError) and self._machine.has_worked():
                trouble = trouble or Trouble(str(error), may_be_own=False)
            if trouble is None:
                raise
            self._machine.failed(trial.id, trial.id, tickets, may_be_own=False)
            return trouble
        finally:
            if self._breaker:
                self._breaker.confirm_failures(handle.answered)
        if outcome.cause in PROCESS_FAILURES:
            trouble = trouble_behind(outcome.error, suspensions)
        if trouble:
            self._machine.failed(trial.id, trial.id, tickets, may_be_own=trouble.may_be_own)
            if not (trouble.may_be_own and self._is_at_fault(trial, trouble)):
                return trouble
        else:
            self._machine.succeeded(trial.id, trial.id, tickets)
        self._record(trial, outcome, handle, rejection)
        return None

    def _is_at_fault(self, trial: Trial, trouble: Trouble) -> bool:
        lasted, is_last = self._machine.lasted(), not self._backlog.has_untried()
        killed_again = trouble.is_kill and self._machine.attempts(trial.id) > _STRIKES
        return (
            self._machine.is_at_fault(trial.id)
            or (killed_again and is_last and lasted >= _KILLED_SECONDS)
            or (self._options.keep_going and lasted >= self._options.patience)
        )

    def _record(
        self, trial: Trial, outcome: Outcome, handle: Handle, rejection: NoReplyError | None
    ) -> None:
        frozen, outcome = self._runner.frozen, self._runner.without_keys(outcome)
        status: Literal["failed", "completed"] = "failed" if outcome.cause else "completed"
        blobs = {n: Blob.of(text, frozen.text_seal) for n, text in outcome.content.items() if text}
        facts = frozen.stage, trial.id, status, outcome.metrics, outcome.cause
        flags = list(map(JournalEntry, outcome.flags))
        finished = JournalEntry(records.TrialFinished(*facts), blobs, handle.uses, flags)
        if self._breaker and rejection:
            self._breaker.defer_failure(finished, rejection)
        else:
            self._journal.record(finished, durable=True)
