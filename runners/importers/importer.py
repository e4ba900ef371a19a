"""Recording a file of results, in one transaction."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ledger import InputError
from ledger.blobs import Blob, Seal, to_bytes
from ledger.events import Draft
from ledger.runners.importers.options import ImportOptions
from ledger.runners.importers.results import ImportedResult, ResultReader
from ledger.runners.importers.sources import rows_of
from ledger.stages.events import records
from ledger.stages.events.log import StudyLog
from ledger.stages.freeze.authoring import locked_history, refuse_redacted, stage_lock, unseal
from ledger.stages.inputs.text import read_bytes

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


def import_results(
    log: StudyLog,
    name: str,
    path: Path,
    options: ImportOptions,
    content: bytes | None = None,
    by: str | None = None,
) -> Imported:
    """Append every new result in a file, or in its `content`, or raise and append nothing."""
    _require_external(log, name)  # whatever is wrong with the file matters less
    file, content = path.name, read_bytes(path) if content is None else content
    # The stage's lock keeps its plan and outcomes as they are, so the log's is taken only to write.
    with stage_lock(log, name):
        stage = log.history().stage(name)
        unseal(log, stage)
        rows = rows_of(file, content, stage.frozen.design, options)
        interpreter = ResultReader(stage, rows, options)
        if results := interpreter.new_results():
            seal = stage.frozen.text_seal
            record = records.ResultsImported(name, file, len(rows.rows))
            drafts = [Draft.of(record, {"file": Blob.of(content, seal)})]
            drafts += (draft for result in results for draft in _events(name, result, seal))
            with locked_history(log) as (history, transaction):
                for draft in drafts:
                    refuse_redacted(history, file, draft.blobs)
                    transaction.add(replace(draft, by=by))
    counts = len(rows.rows), len(results), len(rows.rows) - len(results)
    return Imported(name, file, *counts, interpreter.columns.metrics, rows.notes)


def _require_external(log: StudyLog, name: str) -> None:
    protocol = log.history().stage(name).frozen.design.protocol
    if protocol.EVIDENCE != "imported":
        raise InputError(
            f"stage {name} has the {protocol.kind} protocol, and only an external stage takes "
            f"imported results; use `ledger run {name}`"
        )


def _events(stage: str, result: ImportedResult, seal: Seal | None) -> Iterator[Draft]:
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
