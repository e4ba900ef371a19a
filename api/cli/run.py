"""Commands that run trials."""

from typing import Annotated, Literal

import typer

from ledger import StoppedError
from ledger.api.cli.arguments import (
    AsJson,
    Image,
    SandboxName,
    StageName,
    study_of,
)
from ledger.api.cli.terminal import (
    note,
    one_line,
    say,
    say_account,
    say_json,
)
from ledger.audit.tables import count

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
    study, result = study_of(context), None
    try:
        result = study.run(
            stage,
            workers=workers,
            sandbox=sandbox,
            image=image,
            keep_going=keep_going,
            executor=executor,
            scheduler=scheduler,
        )
    except StoppedError as stop:
        note(f"Stopped: {stop}")
    except KeyboardInterrupt:
        note(f"Interrupted. What finished is kept, and `ledger run {stage}` resumes.")
    result = result or study.run_so_far(stage)
    if failure := result.first_failure:
        note(f"The first failed trial was {failure.trial}, at event {failure.event}:")
        note(failure.error)
    say_json(result) if as_json else say_account(stage, result.trials)
    raise typer.Exit(1 if result.trials.missing else 0)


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
    result = study_of(context).replay(
        stage, workers=workers, sandbox=sandbox, image=image, trust=trust
    )
    found = result.divergences
    if as_json:
        say_json(result)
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
