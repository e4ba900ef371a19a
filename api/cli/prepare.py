"""Commands that get a design ready for its freeze."""

import textwrap
from typing import Annotated

import typer

from ledger.api.cli.arguments import (
    AsJson,
    DesignFile,
    Image,
    SandboxName,
    find,
    input_path,
    open_study,
)
from ledger.api.cli.plan import plan_facts, say_plan
from ledger.api.cli.terminal import one_line, say, say_json, say_list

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
    from ledger.api.cli.progress import TerminalProgress
    from ledger.audit.analysis.power import too_few_clusters
    from ledger.runners.engine import dry_run as dry_run
    from ledger.runners.engine.runner import RunOptions

    log = open_study(context) if find(context) else None
    options = RunOptions(progress=TerminalProgress(), sandbox=sandbox, image=image)
    dry = dry_run.check(input_path(context, design), log, options)
    frozen, preview = dry.proposal.frozen, dry.preview
    problems = dry.problems + (dry_run.ping(frozen.design) if ping else [])
    warnings = dry.warnings + too_few_clusters(frozen)
    if as_json:
        found = {"calls": preview.calls, "revisions": preview.revisions}
        shown = {"prompts": preview.prompts, "warnings": warnings}
        say_json({"ok": not problems, **plan_facts(frozen), **found, **shown, "problems": problems})
    else:
        say_plan(frozen)
        if frozen.design.models:
            calls = "as many as your code makes" if preview.calls is None else f"{preview.calls:,}"
            more = f", and up to {preview.revisions:,} revisions" if preview.revisions else ""
            say(f"\nModel calls, before retries: {calls}{more}.")
        for trial, prompt in list(preview.prompts.items())[:_PROMPTS_SHOWN]:
            say(f"\nThe prompt of {one_line(trial)}\n{textwrap.indent(prompt, '  | ', bool)}")
        say_list("Warnings", warnings)
        say_list("Problems", problems)
        if not problems:
            say(f"\nNo problem found. Next: ledger freeze {design}")
    raise typer.Exit(1 if problems else 0)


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
    from ledger.api.cli.progress import TerminalProgress
    from ledger.runners.repair.lock import lock_runtimes

    path, pins = lock_runtimes(input_path(context, design), platforms or [], TerminalProgress())
    locked = {runtime: sorted(found) for runtime, found in sorted(pins.runtimes.items())}
    if as_json:
        say_json({"runtimes": locked, "images": pins.images})
    else:
        runtimes = [f"{name} on {', '.join(on)}" for name, on in locked.items()]
        images = [f"{name} as {digest}" for name, digest in sorted(pins.images.items())]
        say_list(f"{path} pins", runtimes + images)
