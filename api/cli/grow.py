"""The `grow` command."""

from typing import Annotated

import typer

from ledger.api.cli.arguments import AsJson, DesignFile, input_path, study_of
from ledger.api.cli.terminal import say, say_json

app = typer.Typer()


@app.command()
def grow(
    context: typer.Context,
    design: DesignFile,
    large: Annotated[int, typer.Option(min=0, help="The most fragments to add to a task.")] = 19,
    hard: Annotated[int, typer.Option(min=0, help="The most hard distractors for a task.")] = 7,
    as_json: AsJson = False,
) -> None:
    """Grow the large and hard menus of a repair design, from its typical inputs alone.

    Example: ledger grow large.toml
    """
    done = study_of(context).grow(input_path(context, design), large=large, hard=hard)
    added = f"{done.large:,} fragments, and then {done.hard:,} hard distractors"
    say_json(done) if as_json else say(f"{done.file} adds {added}.")
