"""The `power` command."""

from typing import Annotated

import typer

from ledger.api.cli.arguments import AsJson, DesignFile, find, input_path, open_study
from ledger.api.cli.terminal import say_json, say_list, say_table

app = typer.Typer()


@app.command()
def power(
    context: typer.Context,
    design: DesignFile,
    effect: Annotated[
        float | None,
        typer.Option(help="The true effect, in the claimed direction. 0 means equal arms."),
    ] = None,
    target: Annotated[
        float, typer.Option("--power", help="Find the smallest effect that has this power.")
    ] = 0.8,
    sd: Annotated[
        float | None,
        typer.Option(help="The standard deviation of the cluster differences; by default 1."),
    ] = None,
    rate: Annotated[
        float | None, typer.Option(help="For a metric that is 0 or 1: the control's rate.")
    ] = None,
    correlation: Annotated[
        float | None,
        typer.Option(help="With --rate: between the arms, within an item; by default 0."),
    ] = None,
    pilot: Annotated[
        str | None, typer.Option(metavar="STAGE", help="Take the noise from this stage's results.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Simulate each hypothesis's planned test: its power, and the smallest effect it can find.

    Nothing is frozen, run or recorded.

    Example: ledger power design.toml --rate 0.6 --correlation 0.5 --effect 0.1
    """
    from ledger.audit.analysis.power import PowerAssumptions, forecast
    from ledger.audit.verify.study import verify
    from ledger.runners.engine.dry_run import draft

    asked = PowerAssumptions(effect, target, sd, rate, correlation, pilot)
    log = open_study(context) if pilot is not None or find(context) else None
    frozen = draft(input_path(context, design), log).frozen
    study = verify(log) if log and (pilot is not None or frozen.design.baselines) else None
    found = forecast(frozen, asked, study)
    if as_json:
        say_json(found)
        return
    say_table(found.table())
    say_list("Assumed", found.assumptions)
    say_list("Left out", found.left_out)
    say_list("Warnings", found.warnings)
