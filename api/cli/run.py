"""Commands that run trials."""

from typing import Annotated, Literal

import typer

from ledger.api.cli.arguments import AsJson, Image, SandboxName, StageName, open_study
from ledger.api.cli.terminal import note, one_line, say, say_account, say_json

app = typer.Typer()

Workers = Annotated[
    int | None,
    typer.Option(min=1, max=1024, help="Trials at once; by default one for each core or call."),
]
_DIVERGENCES_SHOWN = 20


@app.command()
def run(
    context: typer.Context,
    stage: StageName,
    workers: Workers = None,
    sandbox: SandboxName = None,
    image: Image = None,
    keep_going: Annotated[
        bool, typer.Option("--keep-going", help="Fail trials even if a model answers none of them.")
    ] = False,
    executor: Annotated[
        Literal["local", "dask"] | None,
        typer.Option(help="Where trials run; by default here, or on Dask with --scheduler."),
    ] = None,
    scheduler: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS", help="Dask's; by default a cluster starts on this machine."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the trials of a stage that have not finished, from the frozen bytes alone.

    After Ctrl-C or a kill, the same command resumes. A finished trial is never run again.

    Example: ledger run pilot
    """
    from ledger import InputError, UnreadableError
    from ledger.api.cli.progress import TerminalProgress
    from ledger.audit.analysis.accounting import account
    from ledger.blobs import to_text
    from ledger.runners.engine.journal import StopError
    from ledger.runners.engine.run import run_stage
    from ledger.runners.engine.runner import RunOptions

    if scheduler and executor == "local":
        raise InputError("--scheduler is Dask's; leave it out with --executor local")
    log = open_study(context)
    options = RunOptions(
        workers,
        TerminalProgress(),
        keep_going=keep_going,
        sandbox=sandbox,
        image=image,
        executor=executor or ("dask" if scheduler else "local"),
        scheduler=scheduler,
    )
    try:
        run_stage(log, stage, options)
    except StopError as stop:
        note(f"Stopped: {stop}\nWhat finished is kept, and `ledger run {stage}` resumes.")
    except KeyboardInterrupt:
        note(f"Interrupted. What finished is kept, and `ledger run {stage}` resumes.")
    state = log.history().stage(stage)
    trials = account(state)
    failures = (
        o for t, o in state.outcomes.items() if "error" in o.blobs and t in state.frozen.trials
    )
    if failure := next(failures, None):
        try:
            error = to_text(state.frozen.read(failure.blobs["error"]))
        except UnreadableError as unreadable:
            error = f"({unreadable})"
        trial = state.frozen.trials[failure.record.trial]
        note(f"The first failed trial was {trial}, at event {failure.seq}:\n{error.rstrip()}")
    if as_json:
        say_json({"stage": stage, "trials": trials})
    else:
        say_account(stage, trials)
    raise typer.Exit(1 if trials.missing else 0)


@app.command()
def replay(
    context: typer.Context,
    stage: StageName,
    workers: Workers = None,
    sandbox: SandboxName = None,
    image: Image = None,
    trust: Annotated[
        bool, typer.Option("--trust", help="Run someone else's code with no isolation.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Run a stage's finished trials again, and report any divergence. Nothing is appended.

    Someone else's code runs in an isolating sandbox, or with --trust.

    Example: ledger replay pilot
    """
    from ledger.api.cli.progress import TerminalProgress
    from ledger.audit.tables import count
    from ledger.runners.engine.replay import replay
    from ledger.runners.engine.runner import RunOptions

    options = RunOptions(workers, TerminalProgress(), trust, sandbox=sandbox, image=image)
    result = replay(open_study(context), stage, options)
    found = result.divergences
    if as_json:
        say_json({"ok": not found, **vars(result)})
    else:
        for divergence in found[:_DIVERGENCES_SHOWN]:
            trial = f" of {divergence.trial}" if divergence.trial else ""
            say(one_line(f"event {divergence.seq}: {divergence.what}{trial}"))
            say(f"    recorded: {one_line(divergence.recorded)}")
            say(f"    replayed: {one_line(divergence.replayed)}")
        executions = f" and {count(result.executions, 'execution')}" if result.executions else ""
        say(
            f"Replayed {count(result.trials, 'trial')}{executions}: "
            f"{count(len(found), 'divergence') if found else 'no divergence'}."
            + (f" {count(result.missing, 'trial')} never finished." if result.missing else "")
            + (
                f" {count(result.redacted, 'trial')} rest on redacted content."
                * bool(result.redacted)
            )
        )
    raise typer.Exit(1 if found else 0)
