"""Which study a command is about, and the arguments that commands share."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ledger import InputError
from ledger.stages.events.log import StudyLog
from ledger.store import FILE_NAME

AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
DesignFile = Annotated[Path, typer.Argument(metavar="DESIGN", help="A design file, in TOML.")]
Image = Annotated[
    str | None,
    typer.Option("--image", metavar="IMAGE", help="For Docker, unless the design pins one."),
]
SandboxName = Annotated[
    Literal["process", "bubblewrap", "docker"] | None,
    typer.Option("--sandbox", help="Where programs run; by default a plain process."),
]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is recorded for good.")]
StageName = Annotated[str, typer.Argument(metavar="STAGE", help="The name of a frozen stage.")]


def find(context: typer.Context) -> Path | None:
    chosen: Path | None = context.obj
    if chosen is not None:
        return chosen
    here = Path.cwd()
    return next((folder for folder in (here, *here.parents) if (folder / FILE_NAME).exists()), None)


def open_study(context: typer.Context) -> StudyLog:
    """The study's log, which is closed when the command ends."""
    if (place := find(context)) is None:
        raise InputError(
            f"there is no study in {Path.cwd()} or above it; start one with `ledger init`, "
            "or name one with -C"
        )
    return context.with_resource(StudyLog.open(place))


def input_path(context: typer.Context, path: Path) -> Path:
    """A file that the user names, from the current folder or from the one given with -C."""
    inside = context.obj / path if context.obj is not None else path
    if path.exists() and inside.exists() and not path.samefile(inside):
        raise InputError(f"{path} could mean {path.absolute()} or {inside}; give its full path")
    return inside if inside.exists() else path
