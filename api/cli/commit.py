"""Commands that commit to a design."""

import os
import textwrap
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.place import (
    AsJson,
    DesignFile,
    Image,
    Reason,
    SandboxName,
    StageName,
    find,
    input_path,
    open_study,
)
from api.cli.prove import stamped
from api.cli.terminal import note, one_line, say, say_json, say_list
from ledger import Log

if TYPE_CHECKING:
    from stages.authoring import Freeze
    from stages.frozen import Frozen

app = typer.Typer()
_FILES_LISTED = 12
_PROMPTS_SHOWN = 4

Authority = Annotated[
    str | None,
    typer.Option("--stamp", "--tsa", metavar="URL", help="Also get this authority's time stamp."),
]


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
    from api.cli.progress import TerminalProgress
    from audit.power import too_few_clusters
    from runners import check as dry_run
    from runners.runner import Options

    log = open_study(context) if find(context) else None
    options = Options(progress=TerminalProgress(), sandbox=sandbox, image=image)
    dry = dry_run.check(input_path(context, design), log, options)
    frozen, preview = dry.proposal.frozen, dry.preview
    problems = dry.problems + (dry_run.ping(frozen.design) if ping else [])
    warnings = dry.warnings + too_few_clusters(frozen)
    if as_json:
        found = {"calls": preview.calls, "revisions": preview.revisions}
        shown = {"prompts": preview.prompts, "warnings": warnings}
        say_json({"ok": not problems, **_facts(frozen), **found, **shown, "problems": problems})
    else:
        _say_plan(frozen)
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
    from api.cli.progress import TerminalProgress
    from runners.repair.lock import lock_runtimes

    path, pins = lock_runtimes(input_path(context, design), platforms or [], TerminalProgress())
    locked = {runtime: sorted(found) for runtime, found in sorted(pins.runtimes.items())}
    if as_json:
        say_json({"runtimes": locked, "images": pins.images})
    else:
        runtimes = [f"{name} on {', '.join(on)}" for name, on in locked.items()]
        images = [f"{name} as {digest}" for name, digest in sorted(pins.images.items())]
        say_list(f"{path} pins", runtimes + images)


@app.command()
def freeze(
    context: typer.Context, design: DesignFile, tsa: Authority = None, as_json: AsJson = False
) -> None:
    """Store a design and every byte that its trials depend on, and write frozen/STAGE/.

    The same design again changes nothing. A changed one is refused, with the difference.

    Example: ledger freeze design.toml
    """
    from stages import authoring

    _commit(context, lambda log: authoring.freeze(log, input_path(context, design)), tsa, as_json)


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
    from stages import authoring

    path = input_path(context, design)
    _commit(context, lambda log: authoring.amend(log, path, reason), tsa, as_json)


@app.command()
def deviate(
    context: typer.Context, stage: StageName, reason: Reason, as_json: AsJson = False
) -> None:
    """Record that something was not done as frozen. Analyses and reports show it.

    Example: ledger deviate pilot --reason "The provider changed its default model mid-run"
    """
    from audit.timeline import timing
    from stages import authoring
    from stages.history import History

    log = open_study(context)
    seq = authoring.deviate(log, stage, reason).seq
    when = timing(History.of(log).stage(stage), seq)
    say_json({"event": seq, "timing": when}) if as_json else say(
        f"Recorded as event {seq}, {when}."
    )


def _commit(
    context: typer.Context, act: Callable[[Log], "Freeze"], tsa: str | None, as_json: bool
) -> None:
    from stages import commitments

    if tsa is not None:
        from runners.stamp import require_address

        require_address(tsa)
    log = open_study(context)
    freeze = act(log)
    version, frozen = freeze.version, freeze.version.frozen
    for text in freeze.notes:
        note(text)
    facts = {"new": freeze.new, "event": version.seq, "version": version.number}
    if not as_json and not freeze.new:
        say(f"Stage {frozen.stage} was frozen like this as event {version.seq}. Nothing changed.")
    elif not as_json:
        _say_plan(frozen)
        folder = os.path.join(log.folder or "", commitments.FOLDER, commitments.folder_of(version))
        say(f"\nFrozen as event {version.seq}. Publish {os.path.relpath(folder)}/ before you run.")
        if version.number > 1:
            _say_consequences(log, frozen.stage)
        imported = frozen.design.protocol.EVIDENCE == "imported"
        say(f"Next: ledger {f'import {frozen.stage} FILE' if imported else f'run {frozen.stage}'}")
    stamp, sentence = stamped(log, tsa) if tsa is not None else (None, "")
    if as_json:
        say_json(_facts(frozen) | facts | {"manifest": frozen.ref, "stamp": stamp})
    elif stamp:
        say(sentence)


def _say_consequences(log: Log, name: str) -> None:
    from audit import claims, timeline
    from stages.history import History

    history = History.of(log)
    stage = history.stage(name)
    last = timeline.amendments(stage)[-1]
    say(f"It came {last.timing}: {last.kept:,} trials kept, {last.superseded:,} superseded.")
    for claim in claims.claims_of(history, stage):
        if claim.late and not claim.superseded:
            say(one_line(f"{claim.hypothesis.id} is not confirmatory: {claim.late}."))


def _facts(frozen: "Frozen") -> dict[str, object]:
    return {
        "stage": frozen.stage,
        "trials": frozen.planned,
        "items": len(frozen.roster),
        "clusters": len({item.cluster for item in frozen.roster}),
        "conditions": len(frozen.design.crossed()),
        "repeats": frozen.design.repeats,
        "files": sorted(map(frozen.name, frozen.manifest.files)),
    }


def _say_plan(frozen: "Frozen") -> None:
    from audit.tables import count

    design, items = frozen.design, frozen.roster
    say(
        f"Stage {frozen.stage}: {count(frozen.planned, 'trial')}, from {count(len(items), 'item')} "
        f"in {count(len({item.cluster for item in items}), 'cluster')}, "
        f"{count(len(design.crossed()), 'condition')} and {count(design.repeats, 'repeat')}; "
        f"{count(len(design.hypotheses), 'hypothesis', 'hypotheses')}."
    )
    names = [
        one_line(frozen.name(path)) + (" (sealed)" if file.fingerprint else "")
        for path, file in frozen.manifest.files.items()
    ]
    if len(names) > _FILES_LISTED:
        names[_FILES_LISTED:] = [f"and {len(names) - _FILES_LISTED} more, which --json lists"]
    say_list("Files, beside the design itself", names)
