"""The `grow` command."""

from typing import Annotated

import typer

from ledger.api.cli.arguments import AsJson, DesignFile, input_path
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
    from ledger.api.cli.progress import TerminalProgress
    from ledger.runners.engine.runner import RunOptions
    from ledger.runners.repair.grow import grow

    options = RunOptions(progress=TerminalProgress())
    path, menus = grow(input_path(context, design), large, hard, options)
    added = sum(len(found) for task in menus.tasks.values() for found in task.large.values())
    distractors = sum(len(found) for task in menus.tasks.values() for found in task.hard.values())
    if as_json:
        say_json({"tasks": len(menus.tasks), "large": added, "hard": distractors})
    else:
        say(f"{path} adds {added:,} fragments, and then {distractors:,} hard distractors.")
