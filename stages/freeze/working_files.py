"""A study's working files: which they are, and how they differ from its freezes."""

import os
from pathlib import Path

from ledger import InputError, bundle
from ledger.stages.design.changes import Change, changes
from ledger.stages.events.history import History
from ledger.stages.events.log import StudyLog
from ledger.stages.freeze.proposal import propose
from ledger.stages.inputs.text import suggest
from ledger.store import FILE_NAME


def working_changes(log: StudyLog, design: Path | None) -> dict[str, list[Change]]:
    """Return the changes to the stage that `design` describes or names, or else to every stage."""
    history = log.history()
    if design is not None and (design.is_file() or design.name not in history.stages):
        if not design.exists() and (hint := suggest(str(design), history.stages)):
            raise InputError(f"{design} is neither a file nor a stage{hint}")
        now = propose(design, history, log.vault.seal).frozen
        return {now.stage: changes(history.stage(now.stage).frozen, now)}
    if log.folder is None:
        raise InputError("a bundle has no working files; name a design file to compare it with")
    found = {}
    for name in [design.name] if design else history.stages:
        version = history.stages[name].versions[-1]
        source = version.event.record.source
        if source and (path := Path(os.path.relpath(log.folder / source))).is_file():
            try:
                found[name] = changes(version.frozen, propose(path, history, log.vault.seal).frozen)
            except InputError as error:
                found[name] = [Change(source, "unusable", str(error))]
        else:
            found[name] = [Change(source or "the design", "not in the study's folder", "")]
    return found


def place_in_study(log: StudyLog, design: Path) -> str | None:
    """Return a design's path inside the study, or None: a path outside would name the machine."""
    assert log.folder is not None
    folder, path = log.folder.resolve(), design.parent.resolve() / design.name
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else None


def require_replaceable(output: Path, history: History, study: Path | None) -> None:
    """Refuse an output file that would replace a part of this study or of another."""
    place, inputs = output.resolve(), _inputs(history, study) if study else set()
    in_frozen = any(
        folder.name.casefold() == "frozen" and folder.with_name(FILE_NAME).exists()
        for path in (place, output.parent.resolve() / output.name)
        for folder in (path, *path.parents)
    )
    if any(part.casefold().startswith(FILE_NAME) for part in place.parts[-2:]) or in_frozen:
        what = f"belongs to a study's {FILE_NAME} or frozen/"
    elif place in inputs:
        what = "is a file of a frozen design"
    elif output.exists() and not output.is_file():
        what = "is not a regular file"
    elif output.exists() and bundle.looks_like_one(output):
        what = "is an exported study"
    else:
        return
    raise InputError(f"{output} {what}; choose another name")


def _inputs(history: History, folder: Path) -> set[Path]:
    paths = set()
    for stage in history.stages.values():
        if source := stage.versions[-1].event.record.source:
            design, names = folder / source, map(stage.frozen.name, stage.frozen.manifest.files)
            paths |= {design, *(design.parent / name for name in names)}
    return {path.resolve() for path in paths}
