"""The `serve` command, and the tokens that it takes."""

import signal
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Context, Option

from ledger.api.cli.arguments import Checkpoints, Key, input_path, input_paths, study_of
from ledger.api.cli.terminal import emit, note

app = typer.Typer()


@app.command()
def serve(
    context: Context,
    port: int = Option(8001, min=0, max=65535, help="0 takes any free port."),
    host: str = Option(
        "127.0.0.1", metavar="ADDRESS", help="Beyond loopback, needs --tokens or --publish."
    ),
    tokens: Path | None = Option(
        None, metavar="FILE", help="Who may write; `ledger token` makes it."
    ),
    publish: bool = Option(
        False, "--publish", help="Let whoever can connect read without a token."
    ),
    names: list[str] | None = Option(
        None, "--allow-host", metavar="NAME", help="A name of this server. Repeatable."
    ),
    checkpoints: Checkpoints = None,
    key: Key = None,
) -> None:
    """Open the auditor's site and the HTTP API: by default read-only, on this machine alone.

    Example: ledger serve --port 8001
    """
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` would ignore it
    study_of(context).serve(
        port=port,
        host=host,
        tokens=tokens and input_path(context, tokens),
        publish=publish,
        allowed_hosts=names or (),
        key=key,
        checkpoints=input_paths(context, checkpoints),
        on_ready=lambda url: print(f"Serving {url} until Ctrl-C", flush=True),
    )


@app.command()
def token(
    context: Context,
    name: Annotated[str, Argument(metavar="NAME", help="Recorded with all that it writes.")],
    scope: Annotated[
        Literal["runner", "auditor", "reader"],
        Option(help="A runner appends events and results; an auditor raises flags."),
    ],
    file: Annotated[Path, Option("--file", metavar="FILE", help="It gains the hash.")],
) -> None:
    """Make a token for `serve --tokens FILE`, and print its secret, which is kept nowhere.

    Example: ledger token harness --scope runner --file tokens.toml
    """
    emit(study_of(context).add_token(input_path(context, file), name, scope) + "\n")
    note(f"Added {name} to {file}. Keep the secret now: it cannot be shown again.")
