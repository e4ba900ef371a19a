"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from ledger import InputError
from ledger.api.cli.arguments import (
    AsJson,
    StageName,
    study_of,
)
from ledger.api.cli.read import Control, Metric, Treatment, Where, contrast
from ledger.api.cli.terminal import (
    emit,
    say,
    say_json,
)

app = typer.Typer()


@app.command()
def report(
    context: typer.Context,
    stage: StageName,
    format: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="markdown (md), html or latex (tex)."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Its suffix implies the format."),
    ] = None,
    metric: Metric = None,
    treatment: Treatment = None,
    control: Control = None,
    where: Where = None,
    as_json: AsJson = False,
) -> None:
    """Verify the log, then write a stage's report: by default as Markdown, on standard output.

    Example: ledger report pilot -o pilot.html
    """
    if as_json and format and output is None:
        raise InputError("--json and --format both claim standard output; add --output FILE")
    options = contrast(metric, treatment, control, where)
    done = study_of(context).report(stage, output, format=format, **options)
    if as_json:
        say_json(done)
    else:
        say(f"Wrote {', '.join(reversed(done.files))}.") if done.text is None else emit(done.text)
