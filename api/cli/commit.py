"""Commands that commit to a design."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledger.api.cli.arguments import (
    AsJson,
    DesignFile,
    Reason,
    StageName,
    input_path,
    study_of,
)
from ledger.api.cli.terminal import (
    note,
    one_line,
    say,
    say_json,
    say_plan,
)

if TYPE_CHECKING:
    from ledger.api.use_cases.authoring import FreezeResult, StampResult

app = typer.Typer()

Authority = Annotated[
    str | None,
    typer.Option("--stamp", "--tsa", metavar="URL", help="Also get this authority's time stamp."),
]


@app.command()
def freeze(
    context: typer.Context, design: DesignFile, tsa: Authority = None, as_json: AsJson = False
) -> None:
    """Store a design and every byte that its trials depend on, and write frozen/STAGE/.

    The same design again changes nothing. A changed one is refused, with the difference.

    Example: ledger freeze design.toml
    """
    study = study_of(context)
    _show(study.freeze(input_path(context, design), stamp=tsa), study.path, as_json)


@app.command()
def amend(
    context: typer.Context,
    design: DesignFile,
    reason: Reason,
    tsa: Authority = None,
    as_json: AsJson = False,
) -> None:
    """Freeze a changed design as the next version of its stage.

    Trials whose inputs did not change are kept. A hypothesis that changes once its trials have
    started is no longer confirmatory, and is still reported as it was.

    Example: ledger amend design.toml --reason "The parser missed negative numbers"
    """
    study = study_of(context)
    _show(study.amend(input_path(context, design), reason, stamp=tsa), study.path, as_json)


@app.command()
def deviate(
    context: typer.Context, stage: StageName, reason: Reason, as_json: AsJson = False
) -> None:
    """Record that something was not done as frozen. Analyses and reports show it.

    Example: ledger deviate pilot --reason "The provider changed its default model mid-run"
    """
    done = study_of(context).deviate(stage, reason)
    say_json(done) if as_json else say(f"Recorded as event {done.event}, {done.timing}.")


def say_stamp(stamp: "StampResult") -> None:
    say(f"Stamped: events 0 to {stamp.size - 1} existed by {stamp.time:%Y-%m-%d %H:%M:%S} UTC.")


def _show(freeze: "FreezeResult", study: Path | None, as_json: bool) -> None:
    for text in freeze.notes:
        note(text)
    if as_json:
        return say_json(freeze)
    if freeze.new:
        say_plan(freeze)
        folder = os.path.relpath(os.path.join(study or "", freeze.folder))
        say(f"\nFrozen as event {freeze.event}. Publish {folder}/ before you run.")
        if last := freeze.amendment:
            say(
                f"It came {last.timing}: {last.kept:,} trials kept, {last.superseded:,} superseded."
            )
        for hypothesis, why in freeze.not_confirmatory.items():
            say(one_line(f"{hypothesis} is not confirmatory: {why}."))
        imported = freeze.evidence == "imported"
        say(f"Next: ledger {f'import {freeze.stage} FILE' if imported else f'run {freeze.stage}'}")
    else:
        say(f"Stage {freeze.stage} was frozen like this as event {freeze.event}. Nothing changed.")
    return say_stamp(freeze.stamp) if freeze.stamp else None
