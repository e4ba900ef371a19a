"""What the log has recorded of a stage's own analysis script. Nothing here runs it."""

from contextlib import suppress
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import asdict, replace

from ledger import InputError, UnreadableError, strictjson
from ledger.audit.analysis.timeline import Timing, timing
from ledger.blobs import Ref, to_text
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.events.script import RESULT_BYTES, ScriptDetails, figure_role
from ledger.stages.events.stage import Stage, Version
from ledger.strictjson import Json

T = TypeVar("T")
_MOST_READ = 16 * RESULT_BYTES


class SavedFigure(Struct, frozen=True):
    name: str
    blob: Ref


class ScriptRun(Struct, frozen=True):
    """The script of one version of the design, and what it gave."""

    version: int
    function: str | None  # None if an amendment removed it
    status: Literal["completed", "failed", "not run", "removed"]
    origin: Literal["frozen", "added", "changed"]  # how the script came to be what it is
    since: int  # the event that did that
    timing: Timing  # of that event
    changed_files: list[str]  # other frozen files that it can read, and that changed since then
    event: int | None = None
    result: dict[str, Json] | None = None
    figures: list[SavedFigure] = []
    notes: list[str] = []
    cause: str | None = None
    error: str | None = None
    unreadable: str | None = None  # why the result or the error is not given
    evidence: Literal["recorded"] = "recorded"
    recomputed: Literal[False] = False


class ScriptAnalysis(ScriptRun, frozen=True):
    trials_imported: bool = False
    earlier: list[ScriptRun] = []  # each run under an earlier version, and each script replaced


class BoundedReader:
    """Reads a stage's blobs up to a total size, since a small log can name a large one often."""

    def __init__(self, stage: Stage, most: int) -> None:
        self._frozen, self._left = stage.frozen, most

    def read(self, ref: Ref) -> bytes:
        if self._left >= 0:
            content = self._frozen.read(ref)
            self._left -= len(content)
            if self._left >= 0:
                return content
        raise UnreadableError(f"there is too much to show, and the log holds it as {ref}")

    def decode(self, ref: Ref, kind: type[T]) -> T:
        with suppress(ValueError, RecursionError, InputError, msgspec.MsgspecError):
            return msgspec.convert(strictjson.plain(msgspec.json.decode(self.read(ref)), ""), kind)
        raise UnreadableError(f"the blob {ref} is malformed")


def script_analysis(stage: Stage) -> ScriptAnalysis | None:
    """Return the current script's run with those before it, or None if there never was one."""
    if not any(version.frozen.design.analysis.script for version in stage.versions):
        return None
    runs: list[ScriptRun] = []
    since = stage.versions[0]
    for version, later in zip(stage.versions, [*stage.versions[1:], None], strict=True):
        replaced = later is not None and _code(later.frozen) != _code(version.frozen)
        has_script = version.frozen.design.analysis.script is not None
        if later is None or version.number in stage.scripts or (replaced and has_script):
            runs.append(_as_frozen(stage, version, since))
        since = later if later and replaced else since
    reader = BoundedReader(stage, _MOST_READ)
    current, *earlier = (_with_outcome(stage, run, reader) for run in reversed(runs))
    imported = stage.frozen.design.protocol.EVIDENCE == "imported"
    return ScriptAnalysis(**asdict(current), trials_imported=imported, earlier=earlier[::-1])


def _code(frozen: FrozenDesign) -> tuple[str | None, dict[str, Ref]]:
    """Return the script's function and files, which say whether two versions have one script."""
    files, paths = frozen.manifest.files, frozen.manifest.script
    return frozen.design.analysis.script, {frozen.name(path): files[path].ref for path in paths}


def _shared(frozen: FrozenDesign) -> set[tuple[str, Ref]]:
    return {(frozen.name(path), f.ref) for path, f in frozen.manifest.files.items() if f.shared}


def _as_frozen(stage: Stage, version: Version, since: Version) -> ScriptRun:
    function, before = version.frozen.design.analysis.script, stage.versions[: since.number - 1]
    had_one = any(earlier.frozen.design.analysis.script for earlier in before)
    return ScriptRun(
        version.number,
        function,
        "not run" if function else "removed",
        "changed" if had_one else "added" if before else "frozen",
        since.seq,
        timing(stage, since.seq),
        sorted({name for name, _ in _shared(since.frozen) ^ _shared(version.frozen) if function}),
    )


def _with_outcome(stage: Stage, run: ScriptRun, reader: BoundedReader) -> ScriptRun:
    if (event := stage.scripts.get(run.version)) is None:
        return run
    cause, blobs = event.record.cause, event.blobs
    run = replace(run, status="failed" if cause else "completed", event=event.seq, cause=cause)
    try:
        if cause:
            error = to_text(reader.read(blobs["error"]))
            return replace(run, error=error.encode(errors="backslashreplace").decode())
        run = replace(run, result=reader.decode(blobs["result"], dict[str, Json]))
        details = reader.decode(blobs["details"], ScriptDetails)
    except UnreadableError as error:
        return replace(run, unreadable=str(error))
    named = ((name, figure_role(number)) for number, name in enumerate(details.figures, 1))
    figures = [SavedFigure(name, blobs[role]) for name, role in named if role in blobs]
    return replace(run, figures=figures, notes=details.notes)
