"""Commands that get a design ready for its freeze."""

import textwrap
from typing import Annotated

import typer

from ledger.api.cli.arguments import AsJson, DesignFile, Image, SandboxName, input_path, study_of
from ledger.api.cli.terminal import one_line, say, say_json, say_list, say_plan

app = typer.Typer()
_PROMPTS_SHOWN = 4


@app.command()
def check(
    context: typer.Context,
    design: DesignFile,
    ping: Annotated[
        bool, typer.Option("--ping", help="Also send each model one trivial, unrecorded message.")
    ] = False,
    sandbox: SandboxName = None,
    image: Image = None,
    as_json: AsJson = False,
) -> None:
    """Try a design out, without freezing it or starting a trial.

    It reads every file, makes every prompt, imports your code, and runs a repair design's task
    checks.

    Example: ledger check design.toml
    """
    path = input_path(context, design)
    found = study_of(context).check(path, ping=ping, sandbox=sandbox, image=image)
    if as_json:
        say_json(found)
    else:
        say_plan(found)
        if found.models:
            calls = "as many as your code makes" if found.calls is None else f"{found.calls:,}"
            more = f", and up to {found.revisions:,} revisions" if found.revisions else ""
            say(f"\nModel calls, before retries: {calls}{more}.")
        for trial, prompt in list(found.prompts.items())[:_PROMPTS_SHOWN]:
            say(f"\nThe prompt of {one_line(trial)}\n{textwrap.indent(prompt, '  | ', bool)}")
        say_list("Warnings", found.warnings)
        say_list("Problems", found.problems)
        if found.ok:
            say(f"\nNo problem found. Next: ledger freeze {design}")
    raise typer.Exit(0 if found.ok else 1)


@app.command()
def lock(
    context: typer.Context,
    design: DesignFile,
    platforms: Annotated[
        list[str] | None,
        typer.Option("--platform", help="Such as osx-arm64; by default this one. Repeatable."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Pin the runtimes that a design's tasks name to exact conda-forge packages, and its image.

    Example: ledger lock base.toml --platform linux-64 --platform osx-arm64
    """
    done = study_of(context).lock(input_path(context, design), platforms=platforms or ())
    runtimes = [f"{name} on {', '.join(on)}" for name, on in done.runtimes.items()]
    images = [f"{name} as {digest}" for name, digest in sorted(done.images.items())]
    say_json(done) if as_json else say_list(f"{done.file} pins", runtimes + images)
