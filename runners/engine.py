"""Running a stage: every planned trial that has no outcome yet, each exactly once."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Literal

from ledger import InputError, LedgerError, Log, UnreadableError
from ledger.blobs import Blob, to_bytes
from ledger.events import Draft
from runners.journal import Closed, Entry, Journal, LogJournal, StopError
from runners.protocols import runner_for
from runners.runner import LostError, Options, Outcome, Runner
from runners.suspects import Suspects
from runners.threads import in_threads
from stages import environment
from stages.authoring import exclusive, unseal
from stages.frozen import Frozen, Trial
from stages.history import History, Stage
from stages.models.calls import MODEL_FAILURE
from stages.models.messages import ModelError
from stages.records import REDACTED, RunStarted, RunStopped, TrialFinished, TrialStarted

_MOST_LOSSES = 3


def run(log: Log, name: str, options: Options) -> None:
    """After any interruption, or a StopError, call it again."""
    require_runnable(History.of(log).stage(name))
    writer = log.writer
    with exclusive(log, name):
        history = History.of(log)
        stage = history.stage(name)
        if not (trials := stage.remaining()):
            return
        unseal(log, stage)
        report_changed_software(stage, options)
        _report_leftovers(stage, trials, options)
        with closing(_runner(stage.frozen, options)) as runner:
            runner.means.caller.connect()
            writer.append(Draft.of(RunStarted(name, runner.workers, environment.current())))
            with _stop_recorded(log, name), closing(LogJournal(log, history, stage)) as journal:
                answered = [model for model, usage in stage.calls.usage.items() if usage.finishes]
                suspects = None if options.keep_going else Suspects(journal, answered)
                earlier = stage.frozen.planned - len(trials)
                conduct(runner, journal, trials, f"Running {name}", suspects, earlier)
                if journal.stopped:
                    raise journal.stopped
                if suspects:
                    suspects.settle()


def _runner(frozen: Frozen, options: Options) -> Runner:
    if options.executor == "local":
        return runner_for(frozen, options)
    try:
        from runners.cluster.runner import ClusterRunner
    except ModuleNotFoundError as error:
        raise InputError(
            f"--executor dask needs the package {error.name}: pip install 'prereg-ledger[dask]'"
        ) from None
    return ClusterRunner(frozen, options)


def conduct(
    runner: Runner,
    journal: Journal,
    trials: Sequence[Trial],
    title: str,
    suspects: Suspects | None = None,
    earlier: int = 0,
) -> None:
    def step(trial: Trial) -> bool:
        try:
            _attempt_until_kept(runner, journal, trial, suspects)
        except StopError as error:
            journal.stop(error)
            return False
        except Closed:
            return False
        return True

    # Ids are hashes, so this order is random: a drift in time cannot favour one arm.
    shuffled = sorted(trials, key=lambda trial: trial.id)
    with runner.options.progress.task(title, earlier + len(trials), earlier) as advance:
        for done in in_threads(step, shuffled, runner.workers):
            if done:
                advance()


def _attempt_until_kept(
    runner: Runner, journal: Journal, trial: Trial, suspects: Suspects | None
) -> None:
    """Each start is recorded, and the effects of a lost attempt are used again."""
    for _ in range(_MOST_LOSSES):
        try:
            return _attempt(runner, journal, trial, suspects)
        except LostError as error:
            runner.options.progress.note(f"Starting {trial} again: {error}")
    raise StopError(f"trial {trial} lost its worker {_MOST_LOSSES} times; try it with no cluster")


def _attempt(runner: Runner, journal: Journal, trial: Trial, suspects: Suspects | None) -> None:
    frozen, unanswered = runner.frozen, None
    started = TrialStarted(frozen.stage, trial.id, trial.item.id, trial.condition, trial.repeat)
    journal.record(Entry(started), durable=True)
    handle = runner.handle(journal, trial.repeat)
    try:
        outcome = runner.run(trial, handle)
    except UnreadableError as error:
        outcome = Outcome({}, REDACTED, {"error": to_bytes(f"what it needs is gone: {error}")})
    except ModelError as error:
        outcome, unanswered = Outcome({}, MODEL_FAILURE, {"error": to_bytes(str(error))}), error
    status: Literal["failed", "completed"] = "failed" if outcome.cause else "completed"
    outcome = runner.without_keys(outcome)
    blobs = {
        name: Blob.of(text, frozen.text_seal) for name, text in outcome.content.items() if text
    }
    record = TrialFinished(frozen.stage, trial.id, status, outcome.metrics, outcome.cause)
    finished = Entry(record, blobs, handle.uses, [Entry(flag) for flag in outcome.flags])
    if suspects:
        suspects.clear(handle.answered)
    if suspects and unanswered:
        suspects.hold(finished, unanswered)
    else:
        journal.record(finished, durable=True)


def require_runnable(stage: Stage) -> None:
    if stage.frozen.design.protocol.EVIDENCE == "imported":
        raise InputError(
            f"stage {stage.name} has nothing to run: its results come from another harness, "
            f"through `ledger import {stage.name} FILE`"
        )


def _report_leftovers(stage: Stage, trials: Sequence[Trial], options: Options) -> None:
    if restarts := sum(trial.id in stage.starts for trial in trials):
        options.progress.note(f"Restarting {restarts:,} that an earlier run left unfinished")
    if in_flight := len(stage.calls.awaited):
        options.progress.note(
            f"Requests left in flight by an earlier run: {in_flight:,}. They may have been paid "
            "for, and are sent again"
        )


def report_changed_software(stage: Stage, options: Options) -> None:
    then = stage.versions[-1].event.record.environment
    if changed := environment.differences(then, environment.current()):
        more = f", and {len(changed) - 8} more" if len(changed) > 8 else ""
        options.progress.note(f"Changed since the freeze: {'; '.join(changed[:8])}{more}")


@contextmanager
def _stop_recorded(log: Log, name: str) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        interrupted = isinstance(error, KeyboardInterrupt)
        with suppress(LedgerError):
            log.writer.append(Draft.of(RunStopped(name, "interrupted" if interrupted else "error")))
        raise
    log.writer.append(Draft.of(RunStopped(name, "finished")))
