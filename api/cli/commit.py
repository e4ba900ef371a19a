"""Commands that commit to a design."""

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from ledger.api.cli.arguments import AsJson, DesignFile, Reason, StageName, input_path, open_study
from ledger.api.cli.plan import plan_facts, say_plan
from ledger.api.cli.prove import stamped
from ledger.api.cli.terminal import note, one_line, say, say_json
from ledger.stages.events.log import StudyLog

if TYPE_CHECKING:
    from ledger.stages.freeze.authoring import Freeze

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
    from ledger.stages.freeze import authoring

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
    from ledger.stages.freeze import authoring

    path = input_path(context, design)
    _commit(context, lambda log: authoring.amend(log, path, reason), tsa, as_json)


@app.command()
def deviate(
    context: typer.Context, stage: StageName, reason: Reason, as_json: AsJson = False
) -> None:
    """Record that something was not done as frozen. Analyses and reports show it.

    Example: ledger deviate pilot --reason "The provider changed its default model mid-run"
    """
    from ledger.audit.analysis.timeline import timing
    from ledger.stages.freeze import authoring

    log = open_study(context)
    seq = authoring.deviate(log, stage, reason).seq
    when = timing(log.history().stage(stage), seq)
    if as_json:
        say_json({"event": seq, "timing": when})
    else:
        say(f"Recorded as event {seq}, {when}.")


def _commit(
    context: typer.Context, act: Callable[[StudyLog], "Freeze"], tsa: str | None, as_json: bool
) -> None:
    from ledger.stages.freeze import commitments

    if tsa is not None:
        from ledger.runners.anchors.timestamp import require_address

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
        say_plan(frozen)
        folder = os.path.join(log.folder or "", commitments.FOLDER, commitments.folder_of(version))
        say(f"\nFrozen as event {version.seq}. Publish {os.path.relpath(folder)}/ before you run.")
        if version.number > 1:
            _say_consequences(log, frozen.stage)
        imported = frozen.design.protocol.EVIDENCE == "imported"
        say(f"Next: ledger {f'import {frozen.stage} FILE' if imported else f'run {frozen.stage}'}")
    stamp, sentence = stamped(log, tsa) if tsa is not None else (None, "")
    if as_json:
        say_json(plan_facts(frozen) | facts | {"manifest": frozen.ref, "stamp": stamp})
    elif stamp:
        say(sentence)


def _say_consequences(log: StudyLog, name: str) -> None:
    from ledger.audit.analysis import confirmatory, timeline

    history = log.history()
    stage = history.stage(name)
    last = timeline.amendments(stage)[-1]
    say(f"It came {last.timing}: {last.kept:,} trials kept, {last.superseded:,} superseded.")
    for claim in confirmatory.reported_hypotheses(history, stage):
        if claim.late and not claim.superseded:
            say(one_line(f"{claim.hypothesis.id} is not confirmatory: {claim.late}."))
