"""The `power` command."""

import typer

app = typer.Typer()
