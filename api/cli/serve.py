"""The `serve` command, and the tokens that it takes."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ledger.api.cli.arguments import Checkpoints, Key, input_path, input_paths, study_of
from ledger.api.cli.terminal import emit, note

app = typer.Typer()


@app.command()
def serve(
    context: typer.Context,
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8001,
    host: Annotated[
        str, typer.Option(metavar="ADDRESS", help="Beyond loopback, needs --tokens or --publish.")
    ] = "127.0.0.1",
    tokens: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Who may write; `ledger token` makes it.")
    ] = None,
    publish: Annotated[
        bool, typer.Option("--publish", help="Let whoever can connect read without a token.")
    ] = False,
    names: Annotated[
        list[str] | None,
        typer.Option("--allow-host", metavar="NAME", help="A name of this server. Repeatable."),
    ] = None,
    checkpoints: Checkpoints = None,
    key: Key = None,
) -> None:
    """Open the auditor's site and the HTTP API: by default read-only, on this machine alone.

    Example: ledger serve --port 8001
    """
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
    context: typer.Context,
    name: Annotated[str, typer.Argument(metavar="NAME", help="Recorded with all that it writes.")],
    scope: Annotated[
        Literal["runner", "auditor", "reader"],
        typer.Option(help="A runner appends events and results; an auditor raises flags."),
    ],
    file: Annotated[Path, typer.Option("--file", metavar="FILE", help="It gains the hash.")],
) -> None:
    """Make a token for `serve --tokens FILE`, and print its secret, which is kept nowhere.

    Example: ledger token harness --scope runner --file tokens.toml
    """
    emit(study_of(context).add_token(input_path(context, file), name, scope) + "\n")
    note(f"Added {name} to {file}. Keep the secret now: it cannot be shown again.")
