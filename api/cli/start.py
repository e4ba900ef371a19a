"""Commands that start a study."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ledger.api.cli.arguments import AsJson
from ledger.api.cli.terminal import say, say_json, say_list

app = typer.Typer()


@app.command()
def demo(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where; by default ./ledger-demo.")
    ] = None,
    study: Annotated[
        Literal["migration", "agents"] | None,
        typer.Option(help="By default migration, or agents if its runtimes cannot be fetched."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take a shipped study from design to audited result.

    The migration study downloads old and new versions of CPython, Node.js and SQLite on first use.
    The agents study downloads nothing.

    Example: ledger demo --study agents
    """
    from ledger.api.cli.demo import conclude, run_demo

    folder = folder or context.obj or Path("ledger-demo")
    analysis, size = run_demo(folder, study)
    say_json(analysis) if as_json else conclude(analysis, size, folder)


@app.command()
def init(
    context: typer.Context,
    folder: Annotated[
        Path | None, typer.Argument(metavar="[DIR]", help="Where; by default here.")
    ] = None,
    template: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Add a runnable design: prompt, python, external, repair, agent."
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Start a study: an empty log here, and its private key in your data directory.

    Example: ledger init my-study --template prompt
    """
    import ledger
    from ledger.stages import shipped
    from ledger.writer import create

    folder = (context.obj or Path()) / (folder or "")
    files = shipped.copy(shipped.template(template), folder) if template is not None else []
    created = create(folder)
    with ledger.open(folder) as log:
        key, vault = log.verify().keys[-1], log.vault
    if as_json:
        say_json({"created": created, "key": str(key), "files": files})
        return
    if created:
        say(f"Started a study in {folder.absolute()}.\nIts private key is in {vault.folder}.")
    else:
        say(f"{folder.absolute()} is already a study.")
    say_list("Files", files)
    if files:
        say(
            "\nNext, in that folder: edit design.toml and plan.md, then `ledger check design.toml`."
        )
    elif created:
        say("Next: write a design, or get one with `ledger init --template NAME`.")
