"""Driving a real study folder from tests, as a user would."""

import contextlib
import io
import json
import os
import shutil
import sqlite3
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

import ledger
from ledger.api import cli

ROOT = Path(__file__).parent.parent
MIGRATION = ROOT / "stages" / "studies" / "migration"
LEDGER = str(Path(sys.executable).with_name("ledger"))

DESIGN = """\
stage = "pilot"
title = "Does a worked example help?"
plan = "plan.md"
seed = 7
repeats = 1

[items]
file = "items.csv"
id = "id"
cluster = "topic"

[conditions]
arm = ["control", "example"]

[protocol]
kind = "python"
function = "trial.py:run"

[[hypotheses]]
id = "H1"
family = "primary"
metric = "score"
treatment = { arm = "example" }
control = { arm = "control" }
direction = "greater"
"""
# Sixteen items in eight clusters. The example adds `gain` to the score.
ITEMS = "id,topic,base,gain\n" + "".join(f"q{n},t{n // 2},{n % 3},{1 + n % 4}\n" for n in range(16))
TRIAL = """\
def run(item, condition, trial):
    return {"score": int(item["base"]) + int(item["gain"]) * (condition["arm"] == "example")}
"""


def missing(reason):
    """A component is not on this machine: a user's run skips, and CI's fails."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def program(name):
    return shutil.which(name) or missing(f"{name} is not installed")


def public_data(name):
    """Return the path of other people's files, which are kept beside the checkout, never in it.

    Only a checkout with no such folder at all skips: a gap in the folder would hide a check.
    """
    shared = ROOT.parent / "shared"
    if not os.path.lexists(shared):
        pytest.skip(f"the public data {name} is not beside this checkout")
    if not (path := shared / "data" / name).exists():
        pytest.fail(f"the public data in {shared} lacks data/{name}")
    return path


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)


def run_cli(*arguments, cwd, status=0):
    """Run the command in this process, which is quick. Any traceback fails the test."""
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.object(sys, "argv", [LEDGER, *map(str, arguments)]),
        mock.patch("signal.signal"),
    ):
        try:
            cli.main()
            found = 0
        except SystemExit as stop:
            found = stop.code or 0
    result = Result(found, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())
    assert status is None or result.status == status, result
    return result


class Study:
    def __init__(self, folder):
        self.folder = folder

    @classmethod
    def create(cls, folder):
        ledger.init(folder).close()
        study = cls(folder)
        study.write("design.toml", DESIGN)
        study.write("plan.md", "We expect the example to help.\n")
        study.write("items.csv", ITEMS)
        study.write("trial.py", TRIAL)
        return study

    def __truediv__(self, name):
        return self.folder / name

    def write(self, name, content):
        path = self / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content if isinstance(content, bytes) else textwrap.dedent(content).encode()
        )
        return path

    def edit(self, name, old, new):
        text = (self / name).read_text()
        assert old in text
        (self / name).write_text(text.replace(old, new))

    def ledger(self, *arguments, status=0):
        return run_cli(*arguments, cwd=self.folder, status=status)

    def start(self, *arguments, **options):
        """The command as a real process, for signals and races."""
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([LEDGER, *map(str, arguments)], cwd=self.folder, **pipes | options)

    def analysis(self, stage="pilot"):
        return self.ledger("analyze", stage, "--json").json

    def events(self, type=None):
        with ledger.open(self.folder) as log:
            return [event for event in log.verify().events() if type in (None, event.type)]

    @contextlib.contextmanager
    def database(self):
        """The log's file with its triggers off, as someone who tampers with it would have it."""
        with contextlib.closing(sqlite3.connect(self / "ledger.db", isolation_level=None)) as db:
            triggers = db.execute("SELECT name, sql FROM sqlite_master WHERE type = 'trigger'")
            triggers = triggers.fetchall()
            for name, _ in triggers:
                db.execute(f"DROP TRIGGER {name}")
            yield db
            for _, sql in triggers:
                db.execute(sql)
