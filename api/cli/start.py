"""Commands that start a study."""

from pathlib import Path
from typing import Annotated

import typer

from api.cli.place import AsJson
from api.cli.terminal import say, say_json

app = typer.Typer()


@app.command()
def demo(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where; by default ./ledger-demo.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take the shipped migration study from design to audited result.

    It downloads old and new versions of CPython, Node.js and SQLite on first use.

    Example: ledger demo
    """
    from api.cli.demo import conclude, run_demo

    folder = folder or context.obj or Path("ledger-demo")
    analysis, size = run_demo(folder)
    say_json(analysis) if as_json else conclude(analysis, size, folder)


@app.command()
def init(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where; by default here.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start a study: an empty log here, and its private key in your data directory.

    Example: ledger init my-study
    """
    import ledger
    from ledger.writer import create

    folder = (context.obj or Path()) / (folder or "")
    created = create(folder)
    with ledger.open(folder) as log:
        key, vault = log.verify().keys[-1], log.vault
    if as_json:
        say_json({"created": created, "key": str(key)})
    elif created:
        say(f"Started a study in {folder.absolute()}. Its private key is in {vault.folder}.")
        say("Next: write a design, then `ledger check DESIGN` and `ledger freeze DESIGN`.")
    else:
        say(f"{folder.absolute()} is already a study.")
