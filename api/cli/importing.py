"""The `import` command."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ledger.api.cli.arguments import AsJson, StageName, input_path, study_of
from ledger.api.cli.terminal import note, one_line, say, say_account, say_json
from ledger.audit.tables import count

app = typer.Typer()


@app.command("import")
def import_(
    context: typer.Context,
    stage: StageName,
    file: Annotated[
        Path, typer.Argument(metavar="FILE", help="CSV, TSV, JSON, JSON Lines or an Inspect log.")
    ],
    levels: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="FACTOR=LEVEL", help="A factor that the file lacks."),
    ] = None,
    first_repeat: Annotated[
        int | None, typer.Option(min=0, max=1, help="The number from which `repeat` counts.")
    ] = None,
    encoding: Annotated[
        str | None, typer.Option(metavar="NAME", help="Such as cp1252, if not UTF-8 or UTF-16.")
    ] = None,
    decimal: Annotated[Literal[".", ","] | None, typer.Option(help="The decimal mark.")] = None,
    timezone: Annotated[
        str | None,
        typer.Option(metavar="ZONE", help="For times with no zone: UTC, +02:00, Europe/Paris."),
    ] = None,
    time_column: Annotated[
        str | None, typer.Option(metavar="NAME", help="It says when each result was produced.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Bring results from another harness into an external stage, labelled as imported.

    Each row is a trial: the item's id, a column per factor and a column per metric. One bad row
    refuses the whole file, and rows that are already recorded are skipped.

    Example: ledger import pilot results.csv
    """
    done = study_of(context).import_results(
        stage,
        input_path(context, file),
        levels=levels or (),
        first_repeat=first_repeat,
        encoding=encoding,
        decimal=decimal,
        timezone=timezone,
        time_column=time_column,
    )
    for text in done.notes:
        note(f"note: {one_line(text)}")
    if as_json:
        say_json(done)
        return
    metrics = f" Metrics: {', '.join(done.metrics)}." if done.imported and done.metrics else ""
    skipped = f"; skipped {count(done.skipped, 'row')} already recorded" if done.skipped else ""
    say(one_line(f"Imported {count(done.imported, 'trial')} from {done.file}{skipped}.{metrics}"))
    say_account(stage, done.trials)
