"""Running a stage: every planned trial that has no outcome yet, each exactly once."""

from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Literal

from ledger import InputError, LedgerError, Log, UnreadableError
from ledger.blobs import Blob
from ledger.events import Draft
from runners.journal import Closed, Entry, Journal, LogJournal
from runners.protocols import runner_for
from runners.runner import Options, Outcome, Runner
from runners.threads import in_threads
from stages import environment
from stages.authoring import exclusive
from stages.frozen import Trial
from stages.history import History, Stage
from stages.proposal import seal_label
from stages.records import REDACTED, RunStarted, RunStopped, TrialFinished, TrialStarted


def run(log: Log, name: str, options: Options) -> int:
    """Returns how many trials it finished. After any interruption, call it again."""
    History.read(log.verify()).stage(name)
    writer = log.writer
    with exclusive(log, name):
        history = History.read(log.verify())
        stage = history.stage(name)
        if not (trials := stage.remaining()):
            return 0
        unseal(log, stage)
        report_changed_software(stage, options)
        if restarts := sum(trial.id in stage.starts for trial in trials):
            options.progress.note(f"Restarting {restarts:,} that an earlier run left unfinished")
        with closing(runner_for(stage.frozen, options)) as runner:
            writer.append(Draft.of(RunStarted(name, runner.workers, environment.current())))
            with _stop_recorded(log, name), closing(LogJournal(log, history, stage)) as journal:
                conduct(runner, journal, trials, f"Running {name}")
    return len(trials)


def conduct(runner: Runner, journal: Journal, trials: Sequence[Trial], title: str) -> None:
    frozen, planned = runner.frozen, len(runner.frozen.trials)

    def attempt(trial: Trial) -> None:
        started = TrialStarted(frozen.stage, trial.id, trial.item.id, trial.condition, trial.repeat)
        with suppress(Closed):
            journal.record(Entry(started), durable=True)
            handle = runner.handle(journal, trial.repeat)
            try:
                outcome = runner.run(trial, handle)
            except UnreadableError as error:
                outcome = Outcome(
                    {}, REDACTED, {"error": f"what it needs is gone: {error}".encode()}
                )
            status: Literal["failed", "completed"] = "failed" if outcome.cause else "completed"
            finished = TrialFinished(frozen.stage, trial.id, status, outcome.metrics, outcome.cause)
            seal = frozen.seal if frozen.manifest.seal else None
            blobs = {name: Blob.of(text, seal) for name, text in outcome.content.items() if text}
            journal.record(Entry(finished, blobs, handle.uses), durable=True)

    # Ids are hashes, so this order is random: a drift in time cannot favour one arm.
    shuffled = sorted(trials, key=lambda trial: trial.id)
    with runner.options.progress.task(title, planned, planned - len(trials)) as step:
        for _ in in_threads(attempt, shuffled, runner.workers):
            step()


def unseal(log: Log, stage: Stage) -> None:
    """Let the stage's withheld content be read, if it is not public yet."""
    if not stage.sealed:
        return
    if not log.is_ours():
        raise InputError(
            f"stage {stage.name} cannot run here: its withheld files are sealed, and the key is "
            f"not on this machine. Ask its author to run `ledger reveal {stage.name}`"
        )
    stage.unseal(log.vault.seal(seal_label(stage.name)))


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
