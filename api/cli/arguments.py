"""Turning what the user typed into a study, and into the arguments of its methods."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from typer import Context

from ledger import InputError

if TYPE_CHECKING:
    from ledger.api.study import Study


def given(context: Context, **converted: object) -> dict[str, Any]:
    """Return a command's arguments, for a method of `Study` that has the same parameter names."""
    values = context.params | converted
    return {name: v for name, v in values.items() if v is not None and name != "as_json"}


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
    found = pairs(option, "FACTOR=LEVEL", texts)
    for factor, values in found.items():
        if len(values) > 1:
            raise InputError(f"{option} gives {factor} {len(values)} levels; an arm has one")
    return {factor: values[0] for factor, values in found.items()}


def input_paths(context: Context, paths: list[Path] | None) -> list[Path]:
    return [input_path(context, path) for path in paths or ()]


def input_path(context: Context, path: Path) -> Path:
    """Return a file that the user names, from the current folder or from the one given with -C."""
    inside = context.obj / path if context.obj is not None else path
    if path.exists() and inside.exists() and not path.samefile(inside):
        raise InputError(f"{path} could mean {path.absolute()} or {inside}; give its full path")
    return inside if inside.exists() else path
