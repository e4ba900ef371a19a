"""The `classify` command."""

from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING

import typer
from typer import Argument, Context, Option

from ledger.api.cli.arguments import input_path, input_paths, study_of
from ledger.api.cli.options import AsJson, optional
from ledger.api.cli.terminal import as_json, emit, note, one_line, say, say_parts
from ledger.audit.tables import count

if TYPE_CHECKING:
    from ledger.api.use_cases.classifying import RunFindings

app = typer.Typer()

_OUTCOMES = {True: "solved", False: "unsolved", None: "no outcome"}


@app.command()
def classify(
    context: Context,
    paths: list[Path] = Argument(metavar="PATH...", help="Agents' logs, or folders of them."),
    rules: Path | None = optional("FILE", "A TOML file with the keys of `[protocol.rules]`."),
    record: bool = Option(False, "--record", help="Add the runs to the study, as observations."),
    summary: bool = Option(False, "--summary", help="Print the tables alone, without each run."),
    json: AsJson = False,
) -> None:
    """Say how the runs in other harnesses' logs went wrong. It needs no study, and runs nothing.

    A file that cannot be read is named with the cause. The others are still classified, and the
    exit status is then 2.

    Example: ledger classify logs/
    """
    separators = chain(['{"runs": [\n'], repeat(",\n"))

    def show(run: "RunFindings") -> None:
        note(*(f"warning: {one_line(run.source)}: {one_line(text)}" for text in run.warnings))
        if not summary:
            emit(next(separators) + as_json(run)) if json else _say_run(run)

    paths, rules = input_paths(context, paths), rules and input_path(context, rules)
    found = study_of(context).classify(*paths, rules=rules, record=record, on_run=show)
    note(*(f"error: {one_line(file.source)}: {one_line(file.cause)}" for file in found.unread))
    if json:
        emit(next(separators).lstrip(",") + as_json(found).removeprefix('{"runs": [') + "\n")
    elif found.tables:
        say_parts(*found.tables)
    if record:
        note(f"Recorded {count(found.recorded, 'new observation')}.")
    raise typer.Exit(2 if found.unread else 0)  # a path with no run is among them


def _say_run(run: "RunFindings") -> None:
    from ledger.stages.agent.findings import steps_in_words
    from ledger.stages.agent.modes import MODES

    about = run.format, run.model, count(run.tool_calls, "call"), _OUTCOMES[run.solved]
    say(one_line(f"{run.source}: {', '.join(filter(None, about))}"))
    for name, finding in run.modes.items():
        for hit in finding.hits:
            steps = f" at {steps_in_words(hit.steps)}" if hit.steps else ""
            say(f"  {MODES[name]}{', inferred,' * hit.inferred}{steps}")
            for line in hit.evidence.split("\n"):
                say(f"      {one_line(line)}")
