"""The `gate` command."""

from pathlib import Path
from typing import Literal

import typer
from typer import Context, Option

from ledger.api.cli.arguments import given, input_path, input_paths, study_of
from ledger.api.cli.options import AsJson, Image, SandboxName, optional
from ledger.api.cli.terminal import note, say_json

app = typer.Typer()

_RUNTIME = "python=, node= or sqlite= with a version, or the path of an interpreter."
_STATUS = {"release": 0, "block": 1, "undecided": 2}


@app.command()
def gate(
    context: Context,
    old: str = Option(metavar="RUNTIME", help=f"The runtime in use: {_RUNTIME}"),
    new: str = Option(metavar="RUNTIME", help="The runtime to move to, likewise."),
    before: Path = Option(metavar="FILE", help="The program as it runs today."),
    inputs: Path = Option(metavar="FILE", help="JSON Lines, or one JSON array of inputs."),
    after: Path | None = optional("FILE", "The migrated program; by default --before, unchanged."),
    files: list[Path] | None = optional(
        "PATH", "A text file or folder that it reads. Repeat for more.", "--file"
    ),
    timeout: int = Option(10, metavar="SECONDS", min=1, max=86400, help="For each execution."),
    workers: int | None = Option(
        None, min=1, max=1024, help="Executions at once; by default one for each core."
    ),
    sandbox: SandboxName = None,
    image: Image = None,
    notes: Path | None = optional("FILE", "A release note, from which --writer adds edge inputs."),
    writer: str | None = optional("NAME", "The model, as its server names it."),
    writer_url: str | None = optional("URL", "Its server; by default the API's own."),
    writer_api: Literal["openai", "anthropic"] | None = Option(
        None, help="Its API; by default openai."
    ),
    writer_key_env: str | None = optional("VARIABLE", "The variable that holds its key."),
    edge_inputs: int | None = Option(
        None, "--edge-inputs", "-k", min=1, max=3, help="The most to add; by default 3."
    ),
    save_inputs: Path | None = optional(
        "FILE", "JSON Lines, to which the kept edge inputs are added."
    ),
    as_json: AsJson = False,
) -> None:
    """Check that a program migrated to a new runtime behaves as it did on the old one.

    A program reads one JSON input on standard input; a SQL script gets it as :input. Exit status:
    0 release; 1 block; 2 no usable input, or the writer's call failed. It needs no study, and
    inside one it records an event.

    Example: ledger gate --old python=3.9.23 --new python=3.14.8 --before old.py --after new.py
    --inputs inputs.jsonl
    """
    from ledger.api.cli.differences import say_outcome

    before, inputs = input_paths(context, [before, inputs])
    after, notes, save_inputs = (p and input_path(context, p) for p in (after, notes, save_inputs))
    options = given(context, before=before, inputs=inputs, after=after, notes=notes)
    options.update(save_inputs=save_inputs, files=input_paths(context, files))
    result = study_of(context).gate(**options)
    if as_json:
        say_json(result)
    else:
        say_outcome(result, f"{before} on {result.old}", f"{after or before} on {result.new}")
    note(*(f"warning: {warning}" for warning in result.warnings))
    if result.decision == "undecided":
        note(
            f"error: {inputs} has no usable input: on each, {before} fails on {result.old} or is "
            "not deterministic. If it is slow, raise --timeout. It runs in an empty folder: name "
            "data files with --file, and for installed packages give an interpreter's path"
        )
    raise typer.Exit(_STATUS[result.decision])
