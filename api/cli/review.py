"""Commands for auditing a study and for setting its record straight."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from ledger import CheckError
from ledger.api.cli.arguments import AsJson, Reason, StageName, input_path, study_of
from ledger.api.cli.terminal import note, say, say_json, say_list
from ledger.audit.tables import count

app = typer.Typer()

Author = Annotated[
    str, typer.Option(metavar="NAME", envvar="LEDGER_AUTHOR", help="Who says so. It is recorded.")
]


@app.command()
def flag(
    context: typer.Context,
    author: Author,
    reason: Reason,
    event: Annotated[int | None, typer.Option(metavar="SEQ", help="The event to flag.")] = None,
    trial: Annotated[
        str | None, typer.Option(metavar="ID", help="The trial, or its start.")
    ] = None,
    stage: Annotated[str | None, typer.Option(metavar="NAME", help="The stage to flag.")] = None,
    as_json: AsJson = False,
) -> None:
    """Record a doubt about an event, a trial or a stage. Analyses show it until it is resolved.

    Example: ledger flag --stage pilot --author auditor --reason "Two items are duplicates"
    """
    done = study_of(context).flag(author, reason, stage=stage, trial=trial, event=event)
    say_json(done) if as_json else say(f"Raised flag {done.flag}.")


@app.command()
def resolve(
    context: typer.Context,
    flag: Annotated[int, typer.Argument(metavar="FLAG", help="The flag's event number.")],
    author: Author,
    reason: Reason,
    as_json: AsJson = False,
) -> None:
    """Answer a flag. Both stay in the log.

    Example: ledger resolve 42 --author author --reason "They differ in their units"
    """
    done = study_of(context).resolve(flag, author, reason)
    say_json(done) if as_json else say(f"Resolved flag {flag}.")


@app.command()
def reveal(context: typer.Context, stage: StageName, as_json: AsJson = False) -> None:
    """Publish the key to a stage's withheld files and to all that was computed from them.

    This cannot be undone. It is refused while a stage that has these files is unfinished.

    Example: ledger reveal pilot
    """
    done = study_of(context).reveal(stage)
    files = count(len(done.files), "file")
    say_json(done) if as_json else say(
        f"Event {done.event} reveals {stage}: {files}, exactly as frozen."
    )


@app.command()
def redact(
    context: typer.Context,
    reason: Reason,
    target: Annotated[
        str | None, typer.Argument(metavar="[BLOB]", help="SEQ, SEQ:NAME or a blob's digest.")
    ] = None,
    containing: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Every blob with this file's text; - is standard input."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Remove leaked content from the log's file and its WAL. An event says so, and it verifies.

    Copies and bundles made earlier still have it, so revoke the secret too.

    Example: printenv API_KEY | ledger redact --containing - --reason "A trial printed a key"
    """
    text = None
    if containing is not None:
        piped = str(containing) == "-"
        text = sys.stdin.buffer.read() if piped else input_path(context, containing).read_bytes()
    result = study_of(context).redact(reason, blob=target, containing=text)
    if as_json:
        say_json(result)
    else:
        say(f"Recorded as event {result.event}." if result.event else "No blob is left to redact.")
        say_list("Removed", [*result.places, *result.removed_files])
    if result.removed_files:
        note("Git's history may still have those files.")
    if result.bodies:
        events = ", ".join(map(str, result.bodies[:10]))
        raise CheckError(f"the text is also in the hashed bytes of event {events}, and stays there")


@app.command()
def restore(context: typer.Context, reason: Reason, as_json: AsJson = False) -> None:
    """Record that the study goes on from an older copy of its log. Analyses will say so.

    Example: ledger restore --reason "The disk failed; this is Monday's backup"
    """
    done = study_of(context).restore(reason)
    say_json(done) if as_json else say(f"Recorded the restore as event {done.event}.")
