"""The `serve` command, and the tokens that it takes."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ledger import InputError
from ledger.api.cli.arguments import input_path, open_study
from ledger.api.cli.terminal import emit, note
from ledger.api.cli.trust import Checkpoints, Key, read_trust_anchors

if TYPE_CHECKING:
    from socket import socket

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
    import gc
    import tempfile
    from contextlib import suppress

    import uvicorn

    from ledger.api.web.app import create_app
    from ledger.api.web.http.access import Access
    from ledger.api.web.http.tokens import read_tokens

    known = read_tokens(input_path(context, tokens)) if tokens else []
    access = Access.at(host, known, names or [], publish=publish)
    anchors, study = read_trust_anchors(context, key, checkpoints or []), open_study(context)
    if access.writable:
        try:
            with study.writer.transaction():  # empty, but refused as any other would be
                pass
        except InputError as error:
            raise InputError(f"{tokens} has tokens that write, but {error}") from None
    with _listen(host, port) as listener, tempfile.TemporaryDirectory(prefix="ledger-") as scratch:
        site, follower = create_app(study, Path(scratch), access, anchors, warm=True)
        gc.freeze()  # or a request would now and then wait while the whole history is walked
        if not (verification := follower.current().verification).ok:
            note(f"The log does not verify, so results are withheld: {verification.problems[0]}")
        if access.private:
            note("Reading needs a token. A browser asks for it as the password, with any name.")
        shown = f"[{host}]" if ":" in host else host
        print(f"Serving http://{shown}:{listener.getsockname()[1]}/ until Ctrl-C", flush=True)
        config = uvicorn.Config(site, log_level="warning", server_header=False, ws="none")
        with suppress(KeyboardInterrupt):
            uvicorn.Server(config).run([listener])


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
    from ledger.api.web.http.tokens import add_token

    emit(add_token(input_path(context, file), name, scope) + "\n")
    note(f"Added {name} to {file}. Keep the secret now: it cannot be shown again.")


def _listen(host: str, port: int) -> "socket":
    import socket

    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port} of {host}: {error.strerror}; try --port 0"
        ) from None
    # Connections inherit this. Without it each small reply waits for a delayed acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
