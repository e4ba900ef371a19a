"""Calling the author's analysis script, from frozen bytes and in a process of its own."""

import math
import os
import stat
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec

from ledger import InputError, UnreadableError, strictjson
from ledger.blobs import to_bytes
from ledger.runners.clock import awake
from ledger.runners.engine.caller import Caller
from ledger.runners.engine.runner import PROCESS_FAILURES, Outcome, RunOptions
from ledger.runners.machine_trouble import MachineError, confirmed, symptom_in, trouble_behind
from ledger.runners.python.process import CallResult, FunctionCall, FunctionProcess
from ledger.runners.sandboxes.bubblewrap import BubblewrapSandbox
from ledger.runners.sandboxes.choose import choose
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.events.records import REDACTED
from ledger.stages.events.script import (
    FIGURES_BYTES,
    MOST_FIGURES,
    RESULT_BYTES,
    ScriptDetails,
    figure_role,
)
from ledger.strictjson import Json

_MOST_NOTES = 20


class ScriptProcess(FunctionProcess):
    def __init__(self, frozen: FrozenDesign, options: RunOptions) -> None:
        rules = frozen.design.analysis
        assert rules.script is not None
        # Docker is for the trials: the script needs this machine's Python and its packages.
        name = None if options.sandbox == "docker" else options.sandbox
        sandbox = choose(name, untrusted=options.untrusted, trust=options.trust)
        jail = sandbox if isinstance(sandbox, BubblewrapSandbox) else None
        call = FunctionCall(rules.script, rules.script_timeout, reuse_process=True)
        super().__init__(frozen, call, jail, frozen.manifest.script)

    def import_script(self) -> CallResult:
        # With any other backend, `pyplot.show()` would wait for someone to close a window.
        return self._import(["trials"], self._call.timeout, MPLBACKEND="Agg")

    def analyse(self, rows: list[dict[str, Json]]) -> CallResult:
        if (imported := self.import_script()).cause:
            return imported
        job = {"before": [rows], "seed": self._frozen.design.seed}
        return self._exchange(job, self._call.timeout, lambda request: {}, forked=False)

    def saved(self) -> Iterator[tuple[str, Path]]:
        """Yield each path in the working folder that the script wrote, but for hidden ones."""
        for path, state in sorted(self._listing().items()):
            if state and state != self._pristine.get(path) and path.is_relative_to(self._folder):
                name = path.relative_to(self._folder)
                if not any(part.startswith((".", "__pycache__")) for part in name.parts):
                    yield os.fsencode(name).decode(errors="backslashreplace"), path


def script_problems(frozen: FrozenDesign, options: RunOptions) -> list[str]:
    """Import the design's script, if it has one, and return why that failed."""
    if (script := frozen.design.analysis.script) is None:
        return []
    with closing(ScriptProcess(frozen, options)) as process:
        found = process.import_script()
    return [f"{script} cannot be imported: {found.error}".rstrip()] if found.cause else []


def call_script(frozen: FrozenDesign, rows: list[dict[str, Json]], options: RunOptions) -> Outcome:
    """Return the script's outcome, with its event's blobs as the content.

    Raises InputError if this machine lacks a package, and MachineError if it is short of room,
    memory or the like. Neither is a failure of the script's own.
    """

    def attempt() -> Outcome:
        outcome = _call_once(frozen, rows, options)
        if outcome.cause in PROCESS_FAILURES:
            trouble = trouble_behind(outcome.error, awake.suspensions())
            if trouble and not trouble.is_kill:
                raise MachineError(
                    f"the analysis script met {trouble.reason}. Nothing of it is recorded, and "
                    f"`ledger run {frozen.stage}` tries it again.\n{outcome.error}".rstrip()
                )
        return outcome

    return confirmed(
        attempt,
        failed=lambda outcome: outcome.cause in PROCESS_FAILURES,
        is_doubtful=lambda outcome: bool(symptom_in(outcome.error)),
        require_health=lambda: None,
    )


def _call_once(frozen: FrozenDesign, rows: list[dict[str, Json]], options: RunOptions) -> Outcome:
    try:
        process = ScriptProcess(frozen, options)
    except UnreadableError as error:
        return Outcome.failure(REDACTED, f"what it needs is gone: {error}")
    with closing(process):
        called = process.analyse(rows)
        ending = called.error.rstrip().rpartition("\n")[2]
        if called.cause == "raised" and ending.startswith("ModuleNotFoundError"):
            raise InputError(
                f"{frozen.design.analysis.script} needs a module that is not here ({ending}). "
                "Install it, or if it is a file of yours, name it in the design's `files`"
            )
        cause, content = called.cause, {"error": to_bytes(called.error)}
        try:
            content = content if cause else _recorded(called.value, process)
        except InputError as error:
            cause, content = "invalid", {"error": to_bytes(str(error))}
    content["output"], scrub = to_bytes(called.output), Caller(frozen).without_keys
    return Outcome({}, cause, {role: scrub(part) for role, part in content.items()})


def _recorded(value: Json, process: ScriptProcess) -> dict[str, bytes]:
    if not isinstance(value, dict):
        raise InputError(f'expected a dict such as {{"effect": 0.2}}, found {value!r:.200}')
    notes: list[str] = []
    try:
        result = strictjson.encode(_finite(value, "result", notes), "result")
    except RecursionError:
        raise InputError("its result is nested too deeply") from None
    if len(result) > RESULT_BYTES:
        raise InputError(
            f"its result has {len(result):,} bytes, and the limit is {RESULT_BYTES:,}; "
            "save a large table as a file"
        )
    figures, room = dict[str, bytes](), FIGURES_BYTES
    for name, path in process.saved():
        if (content := _read(path, room + 1)) is None:
            notes.append(f"{name} is left out: it is no regular file that can be read.")
        elif len(content) > room or len(figures) == MOST_FIGURES:
            limit = f"{MOST_FIGURES} files and {FIGURES_BYTES >> 20} MiB"
            notes.append(f"{name} is left out: at most {limit} are kept.")
        else:
            figures[name], room = content, room - len(content)
    if (more := len(notes) - _MOST_NOTES) > 0:
        notes[_MOST_NOTES:] = [f"And {more:,} more such notes."]
    details = msgspec.json.encode(ScriptDetails(list(figures), notes))
    numbered = {figure_role(n): content for n, content in enumerate(figures.values(), 1)}
    return {"result": result, "details": details} | numbered


def _finite(value: Json, place: str, notes: list[str]) -> Json:
    """Return `value` with None for NaN and infinities, so that one of them costs no other value."""
    if isinstance(value, dict):
        return {key: _finite(part, f"{place}.{key}", notes) for key, part in value.items()}
    if isinstance(value, list):
        return [_finite(part, f"{place}[{index}]", notes) for index, part in enumerate(value)]
    if isinstance(value, float) and not math.isfinite(value):
        notes.append(
            f"{place:.200} was {'NaN' if math.isnan(value) else value}, and is kept as null."
        )
        return None
    return value


def _read(path: Path, most: int) -> bytes | None:
    """Return the start of a regular file. A link could lead out of the script's folder."""
    try:
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            return file.read(most) if stat.S_ISREG(os.fstat(file.fileno()).st_mode) else None
    except OSError:
        return None
