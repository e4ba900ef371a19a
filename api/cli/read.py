"""Commands that read a study. None of them runs anything that the log contains."""

from pathlib import Path
from typing import Annotated

import typer

from ledger.api.cli.arguments import AsJson, StageName, input_path, open_study
from ledger.api.cli.terminal import say, say_analysis, say_json, say_table

app = typer.Typer()

Metric = Annotated[
    str | None, typer.Option(metavar="NAME", help="Add an exploratory contrast of this metric.")
]
Treatment = Annotated[
    list[str] | None, typer.Option(metavar="FACTOR=LEVEL", help="Its treatment arm. Repeatable.")
]
Control = Annotated[
    list[str] | None, typer.Option(metavar="FACTOR=LEVEL", help="Its control arm. Repeatable.")
]
Where = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN=VALUE", help="Its items. Repeatable.")
]


@app.command()
def status(context: typer.Context, as_json: AsJson = False) -> None:
    """Show each stage and how far it has come.

    Example: ledger status
    """
    from ledger.audit.analysis.accounting import account
    from ledger.audit.tables import Cell, Table, count

    history = open_study(context).history()
    stages, rows = [], list[list[Cell]]()
    for stage in history.stages.values():
        trials, design = account(stage), stage.frozen.design
        state = "finished" if not trials.missing else "started" if stage.starts else "frozen"
        amendments = len(stage.versions) - 1
        stages.append(
            {"stage": stage.name, "title": design.title, "protocol": design.protocol.kind}
            | {"state": state, "trials": trials, "amendments": amendments, "sealed": stage.sealed}
        )
        state += ", amended" * bool(amendments) + ", sealed" * stage.sealed
        counts = trials.planned, trials.completed, trials.failed, trials.missing
        rows.append([stage.name, design.protocol.kind, state, *counts])
    raised = [flag.raised.record for flag in history.flags.values() if flag.resolved is None]
    flags, hits = len(raised), sum(flag.mode is not None for flag in raised)
    if as_json:
        say_json({"stages": stages, "size": history.log.size, "open_flags": flags})
        return
    of_hits = f" ({count(hits, 'hit')} of failure modes)" * bool(hits)
    say(f"{count(history.log.size, 'event')}, {count(flags, 'open flag')}{of_hits}.")
    if rows:
        columns = ["Stage", "Protocol", "State", "Planned", "Completed", "Failed", "Missing"]
        say_table(Table("stages", "Stages", columns, rows))
    else:
        say("No stage yet: `ledger freeze DESIGN` makes one.")


@app.command()
def log(
    context: typer.Context,
    seq: Annotated[
        int | None,
        typer.Argument(metavar="[SEQ]", min=0, max=2**62, help="Show one event, with its blobs."),
    ] = None,
    stage: Annotated[str | None, typer.Option(help="Only the events of this stage.")] = None,
    kind: Annotated[
        str | None, typer.Option("--type", help="Only types that contain this, such as 'trial'.")
    ] = None,
    last: Annotated[
        int | None, typer.Option("--last", "-n", min=1, help="Only the last N.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the events as they are stored, without verifying them.

    Example: ledger log --stage pilot --type trial.finished -n 20
    """
    from ledger.api.cli import events

    if seq is None:
        events.list_events(open_study(context), stage, kind, last, as_json)
    else:
        events.show_event(open_study(context), seq, as_json)


@app.command()
def diff(
    context: typer.Context,
    design: Annotated[
        Path | None,
        typer.Argument(metavar="[DESIGN]", help="A design file or a stage; by default all stages."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show how the working files differ from what is frozen.

    Example: ledger diff design.toml
    """
    from ledger.stages.design.changes import as_text
    from ledger.stages.freeze.working_files import working_changes

    path = design and input_path(context, design)
    found = working_changes(open_study(context), path)
    if as_json:
        say_json(
            {"stages": [{"stage": name, "changes": changes} for name, changes in found.items()]}
        )
        return
    for name, changes in found.items():
        say(
            f"Stage {name} differs:\n{as_text(changes)}"
            if changes
            else f"Stage {name} is as frozen."
        )
    if not found:
        say("No stage is frozen yet.")


@app.command()
def analyze(
    context: typer.Context,
    stage: StageName,
    detail: Annotated[bool, typer.Option("--all", help="Show the long tables too.")] = False,
    metric: Metric = None,
    treatment: Treatment = None,
    control: Control = None,
    where: Where = None,
    as_json: AsJson = False,
) -> None:
    """Verify the log, then account for a stage's trials and decide its hypotheses.

    Example: ledger analyze pilot
    """
    from ledger.audit.analysis.exploration import ContrastQuery
    from ledger.audit.analysis.stage import analyze
    from ledger.audit.verify.study import verify

    question = ContrastQuery.parse(metric, treatment, control, where)
    analysis = analyze(verify(open_study(context)), stage, question)
    say_json(analysis) if as_json else say_analysis(analysis, detail=detail)
