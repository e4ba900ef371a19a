"""Commands that start a study."""

from pathlib import Path
from typing import Literal

import typer
from typer import Argument, Context, Option

from ledger.api.cli.arguments import AsJson, study_of
from ledger.api.cli.terminal import say, say_json, say_list

app = typer.Typer()


@app.command()
def demo(
    context: Context,
    folder: Path | None = Argument(None, metavar="[DIR]", help="Where; by default ./ledger-demo."),
    study: Literal["migration", "agents"] | None = Option(
        None, help="By default migration, or agents if its runtimes cannot be fetched."
    ),
    as_json: AsJson = False,
) -> None:
    """Take a shipped study from design to audited result.

    The migration study downloads old and new versions of CPython, Node.js and SQLite on first use.
    The agents study downloads nothing.

    Example: ledger demo --study agents
    """
    from ledger.api.cli.demo import conclude

    folder = folder or context.obj or Path("ledger-demo")
    demo = study_of(context, folder)
    analysis = demo.demo(study)
    say_json(analysis) if as_json else conclude(analysis, demo.status().size, folder)


@app.command()
def init(
    context: Context,
    folder: Path | None = Argument(None, metavar="[DIR]", help="Where; by default here."),
    template: str | None = Option(
        None, metavar="NAME", help="Add a runnable design: prompt, python, external, repair, agent."
    ),
    as_json: AsJson = False,
) -> None:
    """Start a study: an empty log here, and its private key in your data directory.

    Example: ledger init my-study --template prompt
    """
    folder = (context.obj or Path()) / (folder or "")
    study = study_of(context, folder)
    done = study.init(template=template)
    if as_json:
        say_json(done)
        return
    if done.created:
        say(f"Started a study in {folder.absolute()}.")
        say(f"Its private key is in {study.log.vault.folder}.")
    else:
        say(f"{folder.absolute()} is already a study.")
    say_list("Files", done.files)
    if done.files:
        say(
            "\nNext, in that folder: edit design.toml and plan.md, then `ledger check design.toml`."
        )
    elif done.created:
        say("Next: write a design, or get one with `ledger init --template NAME`.")
