"""The `key` commands."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Context

from ledger.api.cli.arguments import study_of
from ledger.api.cli.options import AsJson
from ledger.api.cli.terminal import emit, note, say, say_json

app = typer.Typer(
    name="key", no_args_is_help=True, help="Show, rotate, back up or restore the key."
)

KeyFile = Annotated[Path, Argument(metavar="FILE", help="The backup, which is secret.")]


@app.command("show")
def show_key(context: Context, as_json: AsJson = False) -> None:
    """Print the verifier key, which is public.

    Example: ledger key show
    """
    found = study_of(context).key()
    say_json(found) if as_json else emit(f"{found.key}\n")


@app.command("rotate")
def rotate_key(context: Context, as_json: AsJson = False) -> None:
    """Change to a new signing key, by an event that the old one signs.

    Example: ledger key rotate
    """
    found = study_of(context).rotate_key()
    note("Backups made before now lack the new key: run `ledger key backup FILE` again.")
    say_json(found) if as_json else emit(f"{found.key}\n")


@app.command("backup")
def back_up_key(context: Context, file: KeyFile) -> None:
    """Save the private keys to a file that only you can read.

    Example: ledger key backup ~/secrets/my-study.key
    """
    study_of(context).back_up_key(file)
    say(f"Saved to {file}. Whoever holds it can sign for this study and open what is sealed.")


@app.command("restore")
def restore_key(context: Context, file: KeyFile) -> None:
    """Put the keys from a backup on this machine.

    Example: ledger key restore ~/secrets/my-study.key
    """
    study_of(context).restore_key(file)
    say("Restored. This machine can now write to the study.")
