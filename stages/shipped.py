"""The study folders that come with the tool."""

from pathlib import Path

from ledger import InputError, files
from ledger.stages.inputs.text import choices

STUDIES = Path(__file__).with_name("studies")
TEMPLATES = Path(__file__).with_name("templates")


def template(name: str) -> Path:
    known = sorted(path.parent.name for path in TEMPLATES.glob("*/design.toml"))
    if name not in known:
        raise InputError(f"there is no template {name!r}{choices(name, known)}")
    return TEMPLATES / name


def copy(source: Path, folder: Path) -> list[str]:
    """Copy a shipped folder, and return its files' names. Nothing of the user's is replaced."""
    paths = (path for path in sorted(source.rglob("*")) if "__pycache__" not in path.parts)
    contents = {path.relative_to(source): path.read_bytes() for path in paths if path.is_file()}
    for name, content in contents.items():
        target = folder / name
        # A lock only ever gains platforms, so one that differs is still this folder's own.
        if target.exists() and target.suffix != ".lock" and target.read_bytes() != content:
            raise InputError(f"{target} exists and differs from ours; choose another folder")
    for name, content in contents.items():
        if not (folder / name).exists():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            with files.replacing(folder / name) as file:
                file.write(content)
    return [name.as_posix() for name in contents]
