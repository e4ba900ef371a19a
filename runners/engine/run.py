"""Running a stage: every planned trial that has no outcome yet, each exactly once."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Literal

from ledger import InputError, LedgerError, UnreadableError
from ledger.blobs import Blob
from ledger.events import Draft
from ledger.runners.engine.budget import waves
from ledger.runners.engine.circuit_breaker import CircuitBreaker
from ledger.runners.engine.journal import Closed, Journal, JournalEntry, LogJournal, StopError
from ledger.runners.engine.runner import Outcome, Runner, RunOptions, WorkerLostError, runner_for
from ledger.runners.threads import in_threads
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.events import environment, records
from ledger.stages.events.calls import MODEL_FAILURE
from ledger.stages.events.history import Stage
from ledger.stages.events.log import StudyLog
from ledger.stages.freeze.authoring import stage_lock, unseal
from ledger.stages.models.messages import NoReplyError

_MOST_LOSSES = 3


def run_stage(
    log: StudyLog,
    name: str,
    options: RunOptions,
    make_runner: Callable[[FrozenDesign, RunOptions], Runner] = runner_for,
) -> None:
    """Run a stage's unfinished trials, up to its next look if it may stop early.

    After an interruption or a StopError, this resumes.
    """
    stage = log.history().stage(name)
    if not (stage.script_run or stage.is_script_due):  # an external stage may run for its script
        require_runnable(stage)
    writer = log.writer
    with stage_lock(log, name):
        history = log.history()
        stage = history.stage(name)
        if not (trials := stage.due()):
            return
        unseal(log, stage)
        report_changed_software(stage, options)
        _report_leftovers(stage, trials, options)
        with closing(make_runner(stage.frozen, options)) as runner:
            runner.resources.caller.connect()
            writer.append(Draft.of(records.RunStarted(name, runner.workers, environment.current())))
            with _stop_recorded(log, name), closing(LogJournal(log, history, stage)) as journal:
                answered = [model for model, usage in stage.calls.usage.items() if usage.finishes]
                breaker = None if options.keep_going else CircuitBreaker(journal, answered)
                earlier = len(stage.frozen.trials.keys() & stage.outcomes.keys())
                batches = waves(trials, lambda: log.history().stage(name))
                run_trials(runner, journal, trials, f"Running {name}", breaker, earlier, batches)
                if journal.stopped:
                    raise journal.stopped
                if breaker:
                    breaker.finish()


def run_trials(
    runner: Runner,
    journal: Journal,
    trials: Sequence[Trial],
    title: str,
    breaker: CircuitBreaker | None = None,
    earlier: int = 0,
    batches: Iterable[Sequence[Trial]] | None = None,
) -> None:
    """Run these trials, as many at once as the runner has workers, and one batch at a time."""

    def step(trial: Trial) -> bool:
        """Return whether it ran. If its worker is lost it starts again, reusing its effects."""
        for _ in range(_MOST_LOSSES):
            try:
                _attempt(runner, journal, trial, breaker)
                return True
            except WorkerLostError as error:
                runner.options.progress.note(f"Starting {trial} again: {error}")
            except StopError as error:
                journal.stop(error)
                return False
            except Closed:
                return False
        lost = f"trial {trial} lost its worker {_MOST_LOSSES} times; try it with no cluster"
        journal.stop(StopError(lost))
        return False

    with runner.options.progress.task(title, earlier + len(trials), earlier) as advance:
        for batch in batches or [trials]:
            # Ids are hashes, so this order is random: a drift in time cannot favour one arm.
            for done in in_threads(step, sorted(batch, key=lambda t: t.id), runner.workers):
                if done:
                    advance()
            if journal.stopped:
                return


def _attempt(
    runner: Runner, journal: Journal, trial: Trial, breaker: CircuitBreaker | None
) -> None:
    frozen, seal, unanswered = runner.frozen, runner.frozen.text_seal, None
    place = frozen.stage, trial.id, trial.item.id, trial.condition, trial.repeat
    journal.record(JournalEntry(records.TrialStarted(*place)), durable=True)
    handle = runner.handle(journal, trial.repeat)
    try:
        outcome = runner.run(trial, handle)
    except UnreadableError as error:
        outcome = Outcome.failure(records.REDACTED, f"what it needs is gone: {error}")
    except NoReplyError as error:
        outcome, unanswered = Outcome.failure(MODEL_FAILURE, str(error)), error
    status: Literal["failed", "completed"] = "failed" if outcome.cause else "completed"
    outcome = runner.without_keys(outcome)
    blobs = {name: Blob.of(text, seal) for name, text in outcome.content.items() if text}
    record = records.TrialFinished(frozen.stage, trial.id, status, outcome.metrics, outcome.cause)
    finished = JournalEntry(record, blobs, handle.uses, list(map(JournalEntry, outcome.flags)))
    if breaker:
        breaker.confirm_failures(handle.answered)
    if breaker and unanswered:
        breaker.defer_failure(finished, unanswered)
    else:
        journal.record(finished, durable=True)


def require_runnable(stage: Stage) -> None:
    if stage.frozen.design.protocol.EVIDENCE == "imported":
        raise InputError(
            f"stage {stage.name} has nothing to run: its results come from another harness, "
            f"through `ledger import {stage.name} FILE`"
        )


def _report_leftovers(stage: Stage, trials: Sequence[Trial], options: RunOptions) -> None:
    if restarts := sum(trial.id in stage.starts for trial in trials):
        options.progress.note(f"Restarting {restarts:,} that an earlier run left unfinished")
    if in_flight := len(stage.calls.awaited):
        options.progress.note(
            f"Requests left in flight by an earlier run: {in_flight:,}. They may have been paid "
            "for, and are sent again"
        )


def report_changed_software(stage: Stage, options: RunOptions) -> None:
    then = stage.versions[-1].event.record.environment
    if changed := environment.differences(then, environment.current()):
        more = f", and {len(changed) - 8} more" if len(changed) > 8 else ""
        options.progress.note(f"Changed since the freeze: {'; '.join(changed[:8])}{more}")


@contextmanager
def _stop_recorded(log: StudyLog, name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        stopped = records.RunStopped(name, "interrupted" if interrupted else "error")
        with suppress(LedgerError):
            log.writer.append(Draft.of(stopped))
        raise
    else:
        log.writer.append(Draft.of(records.RunStopped(name, "finished")))
    finally:
        log.remember()  # a notebook's kernel may be killed before it closes the log
