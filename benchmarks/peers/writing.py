"""Appending, beside MLflow and eventsourcing.

The peers have the lighter task. An MLflow metric has no room for 600 bytes, and eventsourcing
is given bytes where we are given values to encode.
"""

import itertools
import sqlite3
import uuid
from collections.abc import Callable, Iterator
from pathlib import Path

from samples import BATCH, EVENT_BYTES, entries, large_log, require_durable
from table import Setting, faster, race, relative

import ledger

APPENDS = 100  # in one turn. Turns are short and many, since a disk's speed drifts.
BATCHES = 10  # in one turn: enough that each also pays for folding the WAL into the file


def append(setting: Setting) -> Iterator[str]:
    client, run = _mlflow(setting.folder / "mlflow-append.db")
    steps = itertools.count()

    def log_metrics() -> None:
        for step in itertools.islice(steps, APPENDS):
            client.log_metric(run, "score", step / 7, step=step, synchronous=True)

    with ledger.init(setting.folder / "append") as log:
        recorder = _eventsourcing(setting.folder / "eventsourcing.db")
        rivals = _appending(log), log_metrics, recorder
        ours, mlflow, recorded = race(6 * setting.rounds, *rivals, units=APPENDS)
        require_durable(log.store.connection)
    yield faster("One append, CPU", ours.cpu, "MLflow `log_metric`", mlflow.cpu)
    yield relative("One append, wall", ours.wall, "eventsourcing", recorded.wall)


def batch(setting: Setting) -> Iterator[str]:
    from mlflow.entities import Metric

    client, run = _mlflow(setting.folder / "mlflow-batch.db")
    events = entries(BATCH)
    metrics = (
        [Metric("score", step / 7, step, step) for step in range(start, start + BATCH)]
        for start in itertools.count(step=BATCH)
    )
    ready = iter(list(itertools.islice(metrics, BATCHES * (setting.rounds + 1))))
    with ledger.init(setting.folder / "batch") as log:
        ours, mlflow = race(
            setting.rounds,
            lambda: [log.append_many(events) for _ in range(BATCHES)],
            lambda: [client.log_batch(run, next(ready), synchronous=True) for _ in range(BATCHES)],
            units=BATCH * BATCHES,
        )
        require_durable(log.store.connection)
    work, peer = f"Batches of {BATCH:,}", "MLflow `log_batch`"
    yield faster(f"{work}, wall for each event", ours.wall, peer, mlflow.wall)
    yield faster(f"{work}, CPU for each event", ours.cpu, peer, mlflow.cpu)


def growth(setting: Setting) -> Iterator[str]:
    """Appending to a log, beside appending to one a tenth as long."""
    sizes = setting.events, setting.events // 10
    with (
        ledger.open(large_log(setting, sizes[0])) as long,
        ledger.open(large_log(setting, sizes[1])) as short,
    ):
        late, early = race(6 * setting.rounds, _appending(long), _appending(short), units=APPENDS)
    work = f"One append after {sizes[0]:,} events, wall"
    yield relative(work, late.wall, f"ours after {sizes[1]:,}", early.wall)


def _appending(log: ledger.Log) -> Callable[[], object]:
    events = entries(APPENDS)
    return lambda: [log.append(type, data) for type, data in events]


def _mlflow(path: Path):
    import mlflow
    import sqlalchemy

    def make_durable(connection: sqlite3.Connection, _: object) -> None:
        connection.execute("PRAGMA journal_mode = WAL")  # quicker for it than its default
        require_durable(connection)

    sqlalchemy.event.listen(sqlalchemy.Engine, "connect", make_durable)
    client = mlflow.MlflowClient(f"sqlite:///{path}")
    experiment = client.create_experiment("bench", str(path.with_suffix("")))
    assert Path(f"{path}-wal").exists()
    return client, client.create_run(experiment).info.run_id


def _eventsourcing(path: Path) -> Callable[[], None]:
    from eventsourcing.persistence import StoredEvent
    from eventsourcing.sqlite import SQLiteApplicationRecorder, SQLiteDatastore

    store = SQLiteDatastore(str(path))
    recorder = SQLiteApplicationRecorder(store)
    recorder.create_table()
    with store.get_connection(commit=True) as connection:
        require_durable(connection)
    name, versions, state = uuid.uuid4(), itertools.count(), b"x" * EVENT_BYTES

    def insert() -> None:
        for version in itertools.islice(versions, APPENDS):
            recorder.insert_events([StoredEvent(name, version, "lab.sample", state)])

    return insert
