"""Recording a file of results, in one transaction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ledger import InputError, Log
from ledger.blobs import Blob, Seal, to_bytes
from ledger.events import Draft
from runners.external.options import Options
from runners.external.results import Interpreter, Result
from runners.external.sources import rows_of
from stages import records
from stages.authoring import deciding, exclusive, refuse_redacted, unseal
from stages.history import History
from stages.inputs.text import read_bytes

CAUSE = "imported"


@dataclass(frozen=True)
class Imported:
    stage: str
    file: str
    rows: int
    imported: int
    skipped: int  # rows that were already recorded
    metrics: list[str]
    notes: list[str]


def import_results(log: Log, name: str, path: Path, options: Options) -> Imported:
    _require_external(log, name)  # whatever is wrong with the file matters less
    return import_content(log, name, path.name, read_bytes(path), options)


def import_content(
    log: Log, name: str, file: str, content: bytes, options: Options, by: str | None = None
) -> Imported:
    """Append every new result in the file, or raise and append nothing."""
    _require_external(log, name)
    with exclusive(log, name), deciding(log) as (history, transaction):
        stage = history.stage(name)
        unseal(log, stage)
        rows = rows_of(file, content, stage.frozen.design, options)
        interpreter = Interpreter(stage, rows, options)
        if results := interpreter.new_results():
            seal = stage.frozen.text_seal
            record = records.ResultsImported(name, file, len(rows.rows))
            opening = Draft.of(record, {"file": Blob.of(content, seal)})
            for draft in opening, *(d for r in results for d in _events(name, r, seal)):
                refuse_redacted(history, file, draft.blobs)
                transaction.add(replace(draft, by=by))
    counts = len(rows.rows), len(results), len(rows.rows) - len(results)
    return Imported(name, file, *counts, interpreter.columns.metrics, rows.notes)


def _require_external(log: Log, name: str) -> None:
    protocol = History.of(log).stage(name).frozen.design.protocol
    if protocol.EVIDENCE != "imported":
        raise InputError(
            f"stage {name} has the {protocol.kind} protocol, and only an external stage takes "
            f"imported results; use `ledger run {name}`"
        )


def _events(stage: str, result: Result, seal: Seal | None) -> Iterator[Draft]:
    trial, error = result.trial, result.error
    yield Draft.of(
        records.TrialStarted(stage, trial.id, trial.item.id, trial.condition, trial.repeat)
    )
    finished = records.TrialFinished(
        stage,
        trial.id,
        "failed" if error else "completed",
        result.metrics,
        cause=CAUSE if error else None,
        source=result.place,
        source_time=result.time,
    )
    yield Draft.of(finished, {"error": Blob.of(to_bytes(error), seal)} if error else None)
