"""The `gate` command."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ledger import InputError, LedgerError
from ledger.api.cli.arguments import AsJson, Image, SandboxName, find, input_path, open_study
from ledger.api.cli.terminal import note, say_json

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
    sandbox: SandboxName = None,
    image: Image = None,
    notes: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A release note, from which --writer adds edge inputs."),
    ] = None,
    writer: Annotated[
        str | None, typer.Option(metavar="NAME", help="The model, as its server names it.")
    ] = None,
    writer_url: Annotated[
        str | None, typer.Option(metavar="URL", help="Its server; by default the API's own.")
    ] = None,
    writer_api: Annotated[
        Literal["openai", "anthropic"] | None, typer.Option(help="Its API; by default openai.")
    ] = None,
    writer_key_env: Annotated[
        str | None, typer.Option(metavar="VARIABLE", help="The variable that holds its key.")
    ] = None,
    edge_inputs: Annotated[
        int | None,
        typer.Option("--edge-inputs", "-k", min=1, max=3, help="The most to add; by default 3."),
    ] = None,
    save_inputs: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="JSON Lines, to which the kept edge inputs are added."),
    ] = None,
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
    from ledger.api.cli.progress import TerminalProgress
    from ledger.machine import cores
    from ledger.runners.gate import regressions
    from ledger.runners.gate.edges import EdgeWriter
    from ledger.runners.gate.inputs import read_inputs
    from ledger.runners.gate.interpreters import locate
    from ledger.runners.gate.migration import Migration, Side
    from ledger.runners.gate.programs import read_files, read_program
    from ledger.runners.gate.writer import connect
    from ledger.runners.sandboxes.choose import choose
    from ledger.stages.gate.comparison import decide, warnings
    from ledger.stages.inputs.text import decode, read_bytes

    if context.obj is not None and not context.obj.exists():
        raise InputError(f"{context.obj} does not exist; leave -C out to use gate without a study")
    edge_writer = edges = None
    if notes and writer is not None:
        if not (text := decode(str(notes), read_bytes(input_path(context, notes)))).strip():
            raise InputError(f"--notes {notes} is empty; copy the release note into it")
        client = connect(writer, writer_url, writer_api or "openai", writer_key_env)
        context.call_on_close(client.close)
        edge_writer = EdgeWriter(client, text, edge_inputs or 3)
    elif {notes, writer, writer_url, writer_api, writer_key_env, edge_inputs, save_inputs} - {None}:
        raise InputError("edge inputs need both --notes FILE and --writer NAME")
    if save_inputs:
        regressions.check_file(save_inputs := input_path(context, save_inputs))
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
    if edge_writer and outcome.decision != "undecided":
        edges, kept = edge_writer.write(
            migration, outcome.cases, partial(_record, context), progress
        )
        cases, runs = cases + [input for input, _ in kept], runs + [its for _, its in kept]
        outcome = decide(cases, runs)
    cautions = warnings(outcome, edges, repaired=after is not None)
    event = _record(context, migration.draft(cases, runs, outcome, edges))
    if event is not None:
        note(f"Recorded in the study as event {event}.")
    if as_json:
        say_json(
            {"ok": outcome.decision == "release", "decision": outcome.decision}
            | {"old": first.name, "new": second.name, "sandbox": box.name, "event": event}
            | {"counts": outcome.counts, "unrepaired_passes": outcome.unrepaired_passes}
            | {"warnings": cautions, "inputs": outcome.cases, "edge_inputs": edges}
        )
    else:
        say_outcome(outcome, f"{paths[0]} on {first.name}", f"{paths[1]} on {second.name}", edges)
    for caution in cautions:
        note(f"warning: {caution}")
    if save_inputs and edges:
        added = regressions.save(save_inputs, edges.kept)
        note(f"New inputs saved in {save_inputs}: {added}.")
    if outcome.decision == "undecided":
        note(
            f"error: {inputs} has no usable input: on each, {before} fails on {first.name} or is "
            "not deterministic. If it is slow, raise --timeout. It runs in an empty folder: name "
            "data files with --file, and for installed packages give an interpreter's path"
        )
    raise typer.Exit(_STATUS[outcome.decision])


def _record(context: typer.Context, draft: "Draft") -> int | None:
    """The decision stands whether or not the study takes it."""
    try:
        return open_study(context).writer.append(draft).seq if find(context) else None
    except LedgerError as error:
        note(f"Nothing was recorded for {draft.type}: {error}")
        return None
