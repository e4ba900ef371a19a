"""What quick commands leave unloaded, and what a page does not wait for."""

import os
import subprocess
import sys
import threading

import pytest

import ledger
from ledger.api.web import following
from ledger.api.web.following import Follower
from tests.study import ROOT

HEAVY = {
    *("numpy", "scipy", "matplotlib", "jinja2", "httpx2", "fastapi", "datasette", "dask"),
    *(
        "tree_sitter",
        "sqlite_utils",
        "rich.console",
        "ledger.audit.verify.study",
        "ledger.runners.engine",
    ),
}
PROBE = """
import atexit, sys
from ledger.api.cli import main
atexit.register(lambda: print(*sys.modules, file=sys.stderr))
main()
"""


def loaded_by(*arguments):
    command = [sys.executable, "-c", PROBE, *map(str, arguments)]
    modules = set(
        subprocess.run(command, capture_output=True, text=True, check=True).stderr.split()
    )
    assert "ledger.api.cli" in modules
    return modules


def test_help_loads_nothing_heavy_and_no_design():
    assert not loaded_by("--help") & {*HEAVY, "ledger.stages.design"}


def test_status_loads_nothing_heavy(finished):
    assert not loaded_by("-C", finished.folder, "status") & HEAVY


@pytest.mark.parametrize("study", ["agents", "migration-slice"])
def test_status_of_agents_and_repairs_loads_nothing_heavy(study):
    bundle = ROOT / "frozen" / study / f"{study}.ledger"
    assert not loaded_by("-C", bundle, "status") & HEAVY - {"sqlite_utils"}  # which unpacks it


def test_a_page_does_not_wait_for_a_long_check_of_a_log_that_has_not_grown(
    finished, tmp_path, monkeypatch
):
    monkeypatch.setattr(following, "PATIENCE", 0)  # so that any check counts as long
    with ledger.open(finished.folder) as log:
        follower = Follower(log, tmp_path / "tables.db")
        before, verify = follower.current(), follower.log.verify
        answered, released = threading.Event(), []

        def held(**options):
            released.append(answered.wait(10))
            return verify(**options)

        monkeypatch.setattr(follower.log, "verify", held)
        os.utime(finished / "ledger.db", ns=(1, 1))
        shown = follower.current(60)
        answered.set()
        after = follower.current()
        follower.close()
    assert shown is before
    assert after is not before
    assert after.verification.ok
    assert released
    assert all(released)
