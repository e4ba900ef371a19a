"""The `classify` command."""

from pathlib import Path
from typing import Annotated

import typer

from ledger.api.cli.arguments import AsJson

app = typer.Typer()


@app.command()
def classify(
    context: typer.Context,
    paths: Annotated[
        list[Path], typer.Argument(metavar="PATH...", help="Agents' logs, or folders of them.")
    ],
    rules: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A TOML file with the keys of `[protocol.rules]`."),
    ] = None,
    record: Annotated[
        bool, typer.Option("--record", help="Add the runs to the study, as observations.")
    ] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Print the tables alone, without each run.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Say how the runs in other harnesses' logs went wrong. It needs no study, and runs nothing.

    A file that cannot be read is named with the cause. The others are still classified, and the
    exit status is then 2.

    Example: ledger classify logs/
    """
    from ledger.api.cli.classifying import classify_logs

    raise typer.Exit(classify_logs(context, paths, rules, record, summary, as_json))
