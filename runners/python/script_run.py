"""Recording what a stage's analysis script gives, and comparing a replay of it with that."""

import json
from contextlib import suppress
from dataclasses import replace

import msgspec

from ledger import UnreadableError
from ledger.blobs import Blob, to_text
from ledger.events import Draft
from ledger.runners.engine.replay import Divergence
from ledger.runners.engine.run import report_changed_software
from ledger.runners.engine.runner import RunOptions
from ledger.runners.python.script import call_script
from ledger.stages.events import environment
from ledger.stages.events.log import StudyLog
from ledger.stages.events.records import REDACTED
from ledger.stages.events.script import ScriptDetails, ScriptFinished, figure_role
from ledger.stages.events.stage import Stage
from ledger.stages.freeze.authoring import unseal
from ledger.strictjson import Json

Rows = list[dict[str, Json]]


def record_script(log: StudyLog, stage: Stage, rows: Rows, options: RunOptions) -> None:
    """Run the script, and append its outcome. The caller holds the stage's lock."""
    unseal(log, stage)
    frozen = stage.frozen
    options.progress.note(f"Running the analysis script {frozen.design.analysis.script}")
    outcome = call_script(frozen, rows, options)
    seal = frozen.seal if frozen.manifest.seal else None  # it may quote a withheld file
    kept = {role: part for role, part in outcome.content.items() if part or role != "output"}
    blobs = {role: Blob.of(part, seal) for role, part in kept.items()}
    record = ScriptFinished(stage.name, environment.current(), outcome.cause)
    seq = log.writer.append(Draft.of(record, blobs)).seq
    log.remember()
    if outcome.cause:
        error = to_text(outcome.content["error"]).rstrip()
        options.progress.note(f"The analysis script failed, at event {seq}:\n{error}")


def replay_script(
    log: StudyLog, stage: Stage, rows: Rows, options: RunOptions
) -> list[Divergence] | None:
    """Run the script again, and return how it differs, or None if a redaction prevents that."""
    unseal(log, stage)
    frozen, event = stage.frozen, stage.script_run
    assert event is not None
    if frozen.design.protocol.EVIDENCE == "imported":  # else the trials' replay has said it
        report_changed_software(stage, options)
    try:
        old = {r: frozen.read(event.blobs[r]) for r in event.blobs.keys() & {"result", "details"}}
    except UnreadableError:
        return None
    outcome = call_script(frozen, rows, replace(options, untrusted=not log.is_ours()))
    if outcome.cause == REDACTED:
        return None
    then, now = _facts(event.record.cause, old), _facts(outcome.cause, dict(outcome.content))
    if then["outcome"] != now["outcome"]:
        then, now = ({"outcome": facts["outcome"]} for facts in (then, now))
    elif not outcome.cause and then["figures"] == now["figures"]:
        # Image formats hold dates and random ids, so other bytes need not be another figure.
        for number, name in enumerate(json.loads(now["figures"]), 1):
            with suppress(UnreadableError, KeyError):
                role = figure_role(number)
                if frozen.read(event.blobs[role]) != outcome.content[role]:
                    options.progress.note(f"The script saved {name} with other bytes this time")
    pairs = ((key, then.get(key, "(absent)"), now.get(key, "(absent)")) for key in then | now)
    return [
        Divergence(event.seq, None, f"the script's {key}", recorded[:500], replayed[:500])
        for key, recorded, replayed in pairs
        if recorded != replayed
    ]


def _facts(cause: str | None, content: dict[str, bytes]) -> dict[str, str]:
    """Return what must repeat: how it ended, each value of its result, and its figures' names."""
    if cause:
        return {"outcome": cause}
    try:
        result = msgspec.json.decode(content["result"], type=dict[str, Json])
        figures = msgspec.json.decode(content["details"], type=ScriptDetails).figures
        values = {f"result.{key}": json.dumps(v, sort_keys=True) for key, v in result.items()}
    except (KeyError, ValueError, RecursionError, msgspec.MsgspecError):
        return {"outcome": "malformed"}
    return {"outcome": "completed", "figures": json.dumps(figures)} | values
