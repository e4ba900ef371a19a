"""The log as tables to browse. They live outside it, and are rebuilt from verified bytes."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from importlib.resources import files
from pathlib import Path

import msgspec
import sqlite_utils

from audit import accounting, summary
from audit.decisions import decide
from audit.study import VerifiedStudy
from ledger import Log, UnreadableError, VerificationError, merkle
from ledger.blobs import Ref, to_text
from ledger.events import RESERVED, parse
from stages.design import describe
from stages.effects import Observation
from stages.history import History, Stage, own_events
from stages.records import Executed
from stages.repair.verdicts import Verdict

Row = dict[str, object]
_LONGEST_TEXT = 1 << 20


def project(study: VerifiedStudy, path: Path) -> None:
    history = study.history
    stages = list(history.stages.values())
    findings = {"established": study.established, "not established": study.not_established}
    _write(
        path,
        verification=({"finding": k, "detail": text} for k, v in findings.items() for text in v),
        stages=map(_stage, stages),
        hypotheses=(row for stage in stages for row in _hypotheses(history, stage)),
        trials=(row for stage in stages for row in _trials(stage)),
        executions=_executions(history),
        verdicts=_verdicts(history),
        events=(_event(seq, body) for seq, body in enumerate(history.log.bodies())),
        blobs=_blobs(history),
    )


def project_unverified(log: Log, error: VerificationError, path: Path) -> None:
    """Only the problems and the raw events: no result comes from a log that does not verify."""
    _write(
        path,
        verification=(
            {"finding": "problem", "event": p.seq, "detail": p.message} for p in error.problems
        ),
        events=(_event(seq, body) for seq, body, _ in log.store.rows(0, log.store.size())),
    )


def _write(path: Path, **tables: Iterable[Row]) -> None:
    with closing(sqlite_utils.Database(path, execute_plugins=False)) as db:
        db.execute("PRAGMA synchronous = OFF")  # it is disposable
        db.executescript(files("audit.projections").joinpath("schema.sql").read_text("utf-8"))
        for name in db.table_names():
            if name in tables:
                db.table(name).insert_all(map(_storable, tables[name]), batch_size=1000)
            else:
                db.table(name).drop()


def _storable(row: Row) -> Row:
    """SQLite takes no lone surrogate, and shows nothing after a NUL."""
    return {
        column: value.encode("utf-8", "backslashreplace").decode().replace("\0", "\\0")
        if isinstance(value, str)
        else value
        for column, value in row.items()
    }


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _event(seq: int, body: bytes) -> Row:
    row: Row = dict.fromkeys(("time", "type", "stage", "trial", "blobs"))
    row |= {"seq": seq, "data": to_text(body), "hash": merkle.leaf_hash(body).hex()}
    try:
        event = parse(seq, body)
        data = event.data if event.type.startswith(RESERVED) else None
    except (VerificationError, msgspec.MsgspecError, ValueError):
        return row
    row |= {"time": event.time, "type": event.type, "data": to_text(bytes(event.raw_data))}
    if isinstance(data, dict):
        row |= {"stage": data.get("stage"), "trial": data.get("trial")}
    return row | {"blobs": _json(event.blobs) if event.blobs else None}


def _text(stage: Stage, ref: Ref | None) -> str | None:
    """Sealed content stays sealed: a verified history has only the keys that were revealed."""
    try:
        return ref and to_text(stage.frozen.read(ref))[:_LONGEST_TEXT]
    except UnreadableError as error:
        return f"({error})"


def _blobs(history: History) -> Iterator[Row]:
    seen: set[Ref] = set()
    for event in own_events(history.log):
        stage = history.stages.get(getattr(event.record, "stage", None) or "")
        for role, ref in event.blobs.items():
            if stage and ref not in seen:
                seen.add(ref)
                yield {
                    "ref": ref,
                    "first_used": event.seq,
                    "role": role,
                    "content": _text(stage, ref),
                }


def _stage(stage: Stage) -> Row:
    design, account = stage.frozen.design, accounting.account(stage)
    return {
        "stage": stage.name,
        "title": design.title,
        "protocol": design.protocol.kind,
        "frozen": stage.versions[0].seq,
        "amendments": len(stage.versions) - 1,
        **{name: getattr(account, name) for name in ("planned", "completed", "failed", "missing")},
        "sealed": stage.sealed,
    }


def _hypotheses(history: History, stage: Stage) -> Iterator[Row]:
    plain = "id decision confirmatory metric estimate p p_adjusted clusters family evidence"
    for result in decide(history, stage):
        yield {name: getattr(result, name) for name in plain.split()} | {
            "stage": stage.name,
            "treatment": describe(result.treatment),
            "control": describe(result.control),
            "ci_low": result.ci[0],
            "ci_high": result.ci[1],
            "explanation": "\n".join(summary.explanation(result)),
        }


def _trials(stage: Stage) -> Iterator[Row]:
    ever = {name: trial for v in stage.versions for name, trial in v.frozen.trials.items()}
    for name, trial in ever.items():
        outcome, superseded = stage.outcomes.get(name), name not in stage.frozen.trials
        if not superseded or name in stage.starts:
            yield {
                "stage": stage.name,
                "trial": name,
                "item": trial.item.id,
                "cluster": trial.item.cluster,
                "condition": describe(trial.condition),
                "repeat": trial.repeat,
                "status": accounting.status_of(stage, name),
                "metrics": _json(outcome.record.metrics) if outcome else None,
                "error": _text(stage, outcome.blobs.get("error")) if outcome else None,
                "starts": len(stage.starts.get(name, ())),
                "superseded": superseded,
                "finished": outcome.seq if outcome else None,
            }


def _executions(history: History) -> Iterator[Row]:
    for event in own_events(history.log):
        if isinstance(record := event.record, Executed):
            stage = history.stages[record.stage]
            try:
                seen = msgspec.json.decode(
                    stage.frozen.read(event.blobs["observation"]), type=Observation
                )
                observed: Row = {"exit": seen.exit, "stdout": seen.stdout, "error": seen.failure()}
            except (UnreadableError, KeyError, msgspec.MsgspecError):
                observed = dict.fromkeys(("exit", "stdout", "error"))
            yield observed | {
                "event": event.seq,
                "stage": record.stage,
                "runtime": record.runtime,
                "sandbox": record.sandbox,
                "program": event.blobs.get("program"),
                "input": _text(stage, event.blobs.get("input")),
                "ms": record.ms,
            }


def _verdicts(history: History) -> Iterator[Row]:
    for event in own_events(history.log):
        if isinstance(record := event.record, Verdict):
            yield {
                "event": event.seq,
                "stage": record.stage,
                "item": record.item,
                "procedure": _json(record.procedure),
                "inputs": record.inputs,
                "failed": _json(sorted({check for failed in record.failed for check in failed})),
                "reasons": _text(history.stages[record.stage], event.blobs.get("reasons")),
            }


class Projection:
    def __init__(self, path: Path) -> None:
        self._path = path

    def update(self, study: VerifiedStudy) -> None:
        self._path.unlink(missing_ok=True)
        project(study, self._path)

    def decide(self, analyses: object) -> None:
        pass

    def withhold(self, log: Log, error: VerificationError) -> None:
        self._path.unlink(missing_ok=True)
        project_unverified(log, error, self._path)

    def close(self) -> None:
        pass
