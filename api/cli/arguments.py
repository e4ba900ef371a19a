"""Which study a command is about, and the arguments that commands share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option

from ledger import InputError

if TYPE_CHECKING:
    from ledger.api.study import Study

AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
DesignFile = Annotated[Path, Argument(metavar="DESIGN", help="A design file, in TOML.")]
Image = Annotated[
    str | None, Option("--image", metavar="IMAGE", help="For Docker, unless the design pins one.")
]
SandboxName = Annotated[
    Literal["process", "bubblewrap", "docker"] | None,
    Option("--sandbox", help="Where programs run; by default a plain process."),
]
Reason = Annotated[str, Option(metavar="TEXT", help="Why. It is recorded for good.")]
StageName = Annotated[str, Argument(metavar="STAGE", help="The name of a frozen stage.")]
Checkpoints = Annotated[
    list[Path] | None,
    Option("--checkpoint", metavar="FILE", help="One kept elsewhere. Repeatable."),
]
Key = Annotated[str | None, Option(metavar="VKEY", help="The author's verifier key, or its file.")]


def study_of(context: Context, folder: Path | None = None) -> "Study":
    """Return the study that a command is about, which is closed when the command ends."""
    from ledger.api.study import Study

    return context.with_resource(Study.nearest(folder or context.obj, progress=True))


def pairs(option: str, form: str, texts: list[str] | None) -> dict[str, list[str]]:
    """Read a repeated option of the `form` NAME=VALUE, as the values given for each name."""
    found: dict[str, list[str]] = {}
    for text in texts or ():
        name, sign, value = (part.strip() for part in text.partition("="))
        if not (name and sign):
            raise InputError(f"{option} takes {form}, not {text!r}")
        if value not in found.setdefault(name, []):
            found[name].append(value)
    return found


def levels(option: str, texts: list[str] | None) -> dict[str, str | bool | int | float]:
    """Read a repeated option that gives one level of each factor."""
    given = pairs(option, "FACTOR=LEVEL", texts)
    for factor, values in given.items():
        if len(values) > 1:
            raise InputError(f"{option} gives {factor} {len(values)} levels, and takes one")
    return {factor: values[0] for factor, values in given.items()}


def input_paths(context: Context, paths: list[Path] | None) -> list[Path]:
    return [input_path(context, path) for path in paths or ()]


def input_path(context: Context, path: Path) -> Path:
    """Return a file that the user names, from the current folder or from the one given with -C."""
    inside = context.obj / path if context.obj is not None else path
    if path.exists() and inside.exists() and not path.samefile(inside):
        raise InputError(f"{path} could mean {path.absolute()} or {inside}; give its full path")
    return inside if inside.exists() else path
