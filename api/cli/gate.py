"""The `gate` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.place import AsJson, find, input_path, open_study
from api.cli.terminal import note, say_json
from ledger import InputError, LedgerError

if TYPE_CHECKING:
    from ledger.events import Draft

app = typer.Typer()

_RUNTIME = "python=, node= or sqlite= with a version, or the path of an interpreter."
_STATUS = {"release": 0, "block": 1, "undecided": 2}


@app.command()
def gate(
    context: typer.Context,
    old: Annotated[str, typer.Option(metavar="RUNTIME", help=f"The runtime in use: {_RUNTIME}")],
    new: Annotated[str, typer.Option(metavar="RUNTIME", help="The runtime to move to, likewise.")],
    before: Annotated[Path, typer.Option(metavar="FILE", help="The program as it runs today.")],
    inputs: Annotated[
        Path, typer.Option(metavar="FILE", help="JSON Lines, or one JSON array of inputs.")
    ],
    after: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The migrated program; by default --before, unchanged."),
    ] = None,
    file: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A text file or folder that it reads. Repeat for more."),
    ] = None,
    timeout: Annotated[
        int, typer.Option(metavar="SECONDS", min=1, max=86400, help="For each execution.")
    ] = 10,
    workers: Annotated[
        int | None,
        typer.Option(min=1, max=1024, help="Executions at once; by default one for each core."),
    ] = None,
    sandbox: Annotated[
        str | None, typer.Option(metavar="NAME", help="process (default), bubblewrap or docker.")
    ] = None,
    image: Annotated[str | None, typer.Option(metavar="NAME", help="The image for Docker.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check that a program migrated to a new runtime behaves as it did on the old one.

    A program reads one JSON input on standard input; a SQL script gets it as :input. Exit status:
    0 release; 1 block; 2 no usable input. It needs no study, and inside one it records an event.

    Example: ledger gate --old python=3.9.23 --new python=3.14.8 --before old.py --after new.py
    --inputs inputs.jsonl
    """
    from api.cli.differences import say_outcome
    from api.cli.progress import TerminalProgress
    from runners.gate.inputs import read_inputs
    from runners.gate.interpreters import locate
    from runners.gate.migration import Migration, Side
    from runners.gate.programs import read_files, read_program
    from runners.runner import cores
    from runners.sandboxes.choose import choose
    from stages.gate import decide, warnings
    from stages.inputs.text import read_bytes

    if context.obj is not None and not context.obj.exists():
        raise InputError(f"{context.obj} does not exist; leave -C out to use gate without a study")
    progress = TerminalProgress()
    paths = [input_path(context, path) for path in (before, after or before)]
    for path in paths:
        read_bytes(path)  # a mistyped name should not wait for a download
    cases = read_inputs(input_path(context, inputs), progress)
    files = read_files([input_path(context, path) for path in file or []], context.obj)
    box = choose(sandbox, image)
    interpreters = locate("--old", old, progress), locate("--new", new, progress)
    first, second = (
        Side(interpreter, read_program(path, interpreter.runtime.name))
        for interpreter, path in zip(interpreters, paths, strict=True)
    )
    migration = Migration(first, second, files, box, timeout, workers or cores())
    runs = migration.execute(cases, progress)
    outcome = decide(cases, runs)
    cautions = warnings(outcome, repaired=after is not None)
    event = _record(context, migration.draft(cases, runs, outcome)) if find(context) else None
    if as_json:
        say_json(
            {"ok": outcome.decision == "release", "decision": outcome.decision}
            | {"old": first.name, "new": second.name, "sandbox": box.name, "event": event}
            | {"counts": outcome.counts, "unrepaired_passes": outcome.unrepaired_passes}
            | {"warnings": cautions, "inputs": outcome.cases}
        )
    else:
        say_outcome(outcome, f"{paths[0]} on {first.name}", f"{paths[1]} on {second.name}")
    for caution in cautions:
        note(f"warning: {caution}")
    if outcome.decision == "undecided":
        note(
            f"error: {inputs} has no usable input: on each, {before} fails on {first.name} or is "
            "not deterministic. It runs in an empty folder: name data files with --file, and for "
            "installed packages give the path of an interpreter that has them"
        )
    raise typer.Exit(_STATUS[outcome.decision])


def _record(context: typer.Context, draft: "Draft") -> int | None:
    """The decision stands whether or not the study takes it."""
    try:
        seq = open_study(context).writer.append(draft).seq
    except LedgerError as error:
        note(f"Nothing was recorded: {error}")
        return None
    note(f"Recorded in the study as event {seq}.")
    return seq
