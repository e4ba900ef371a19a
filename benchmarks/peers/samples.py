"""The logs and studies that are timed."""

import random
import shutil
import sqlite3
import subprocess
import sys
from functools import cache
from pathlib import Path

from table import Setting

import ledger

LEDGER = str(Path(sys.executable).with_name("ledger"))
EVENT_BYTES = 600
BATCH = 1000

_chance = random.Random(1)


def entries(count: int) -> list[tuple[str, dict[str, object]]]:
    """Each is stored as about `EVENT_BYTES`, with its number, link and time."""
    return [
        ("lab.sample", {"step": n, "value": _chance.random(), "text": _chance.randbytes(200).hex()})
        for n in range(count)
    ]


@cache
def large_log(setting: Setting, size: int) -> Path:
    folder = setting.folder / f"log-{size}"
    with ledger.init(folder) as log:
        for start in range(1, size, BATCH):
            log.append_many(entries(min(BATCH, size - start)))
        assert abs(len(log.store.body(size - 1)) - EVENT_BYTES) < 10
    return folder


def finished_study(setting: Setting, trials: int) -> Path:
    """A two-arm study, frozen and run."""
    folder = setting.folder / f"study-{trials}"
    shutil.copytree(Path(__file__).with_name("study"), folder)
    rows = (f"q{n},t{n % 49},{_chance.random()}\n" for n in range(trials // 2))
    (folder / "items.csv").write_text("id,topic,gain\n" + "".join(rows))
    command("init", folder)
    command("-C", folder, "freeze", folder / "design.toml")
    command("-C", folder, "run", "pilot")
    return folder


def command(*arguments: object) -> str:
    return subprocess.run(
        [LEDGER, *map(str, arguments)], check=True, capture_output=True, text=True
    ).stdout


def require_durable(connection: sqlite3.Connection) -> None:
    """Every writer must sync each commit to a WAL, as ours does."""
    found = []
    for pragma in "journal_mode", "synchronous":
        cursor = connection.cursor()
        cursor.execute(f"PRAGMA {pragma}")
        found.append(cursor.fetchone()[0])
    if found != ["wal", 2]:
        raise SystemExit(f"expected WAL and synchronous=FULL (2), found {found}")
