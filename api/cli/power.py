"""The `power` command."""

from typing import Annotated

import typer

from ledger.api.cli.arguments import AsJson, DesignFile, input_path, study_of
from ledger.api.cli.terminal import say_json, say_parts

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
    found = study_of(context).power(
        input_path(context, design),
        effect=effect,
        power=target,
        sd=sd,
        rate=rate,
        correlation=correlation,
        pilot=pilot,
    )
    say_json(found) if as_json else say_parts(*found.sections())
