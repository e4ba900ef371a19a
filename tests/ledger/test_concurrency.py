"""Many writers on one log, and the places where there can be none."""

import json
import multiprocessing
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import pytest

import ledger
from tests.study import program, run_cli

FORK = multiprocessing.get_context("fork")
WRITERS, EACH = 8, 30


def race(work):
    start = FORK.Barrier(WRITERS)

    def child(who):
        start.wait()
        work(who)

    processes = [FORK.Process(target=child, args=[who]) for who in range(WRITERS)]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    assert [process.exitcode for process in processes] == [0] * WRITERS


def write(log, who, n):
    log.append("lab.own", {"who": who, "n": n})
    log.append("lab.shared", {"n": n}, key=f"shared-{n}")
    if n == who:
        log.writer.rotate_key()
        log.verify()


def assert_each_event_is_there_once(study):
    own = [event.data for event in study.events("lab.own")]
    for who in range(WRITERS):
        assert [data["n"] for data in own if data["who"] == who] == list(range(EACH))
    assert [event.data["n"] for event in study.events("lab.shared")] == list(range(EACH))
    assert [event.seq for event in study.events()] == list(range(1 + WRITERS + 9 * EACH))


@pytest.mark.parametrize("per_opening", [EACH, 1])
def test_eight_processes_append_at_once(study, per_opening):
    def work(who):
        for first in range(0, EACH, per_opening):
            with ledger.open(study.folder) as log:
                for n in range(first, first + per_opening):
                    write(log, who, n)

    race(work)
    assert_each_event_is_there_once(study)


def test_eight_threads_share_one_log(study):
    start = threading.Barrier(WRITERS)

    def work(who):
        start.wait()
        for n in range(EACH):
            write(log, who, n)

    with ledger.open(study.folder) as log, ThreadPoolExecutor(WRITERS) as pool:
        list(pool.map(work, range(WRITERS)))
    assert_each_event_is_there_once(study)


def test_eight_racing_inits_make_one_study_with_one_key(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "home"))

    def work(who):
        result = run_cli("init", "new/study", "--json", cwd=tmp_path)
        (tmp_path / f"{who}.json").write_text(result.out)
        with ledger.open(tmp_path / "new/study") as log:
            log.append("lab.own", {"who": who})

    race(work)
    results = [json.loads(path.read_text()) for path in tmp_path.glob("*.json")]
    assert sorted(result["created"] for result in results) == [False] * 7 + [True]
    assert len({result["key"] for result in results}) == 1
    assert len(os.listdir(tmp_path / "home/keys")) == 1
    assert run_cli("verify", "--json", cwd=tmp_path / "new/study").json["size"] == 9


def test_an_interrupt_while_catching_up_does_not_fork_the_log(study):
    with ledger.open(study.folder) as log, ledger.open(study.folder) as other:
        for stop in range(4):
            log.append("lab.note", {})
            # To a multiple of sixteen, so that the last event's hash takes a read of its own.
            other.append_many([("lab.note", {})] * (16 - log.store.size() % 16))
            reads = [mock.DEFAULT] * stop + [KeyboardInterrupt] + [mock.DEFAULT] * 99
            with mock.patch.object(log.store, "node", wraps=log.store.node, side_effect=reads):
                try:
                    log.append("lab.note", {})
                except KeyboardInterrupt:
                    log.append("lab.interrupted", {})
    assert study.events("lab.interrupted")


def test_an_append_inside_a_transaction_is_a_bug_and_no_damage(study):
    with ledger.open(study.folder) as log:
        with log.writer.transaction(), pytest.raises(RuntimeError, match="already in"):
            log.append("lab.note", {})
        assert log.append("lab.note", {}).seq == 1


def mount(monkeypatch, *mounts):
    table = [SimpleNamespace(mountpoint=str(place), fstype=kind) for place, kind in mounts]
    monkeypatch.setattr("psutil.disk_partitions", lambda all: table)


@pytest.mark.parametrize("kind", ["nfs4", "cifs", "fuse.sshfs", "lustre"])
def test_a_network_file_system_is_read_but_never_written(study, tmp_path, monkeypatch, kind):
    mount(monkeypatch, ("/", "ext4"), (tmp_path, "ext4"), (tmp_path, kind))
    for command in ["init", "../other"], ["freeze", "design.toml"]:
        assert f"network file system ({kind})" in study.ledger(*command, status=2).err
    assert not (tmp_path / "other").exists()
    assert study.ledger("verify", "--json").json["size"] == 1


def test_a_local_disk_below_or_beside_a_network_one_is_written(study, tmp_path, monkeypatch):
    mount(monkeypatch, ("/", "nfs"), (tmp_path, "ext4"), (tmp_path / "stu", "nfs"))
    study.ledger("freeze", "design.toml")


READER = """
import sys, ledger
with ledger.open(sys.argv[1]) as log:
    print(log.verify().size)
    try:
        log.append("lab.note", {})
    except ledger.InputError as error:
        print(error)
"""


@pytest.mark.parametrize(
    ("beside", "mode", "size"),
    [([], 0o444, 1), ([], 0o644, 1), (["-wal", "-shm"], 0o444, 2), (["-wal"], 0o444, 2)],
)
def test_a_read_only_study_is_read_and_left_as_it_was(study, tmp_path, beside, mode, size):
    copy = tmp_path / "copy"
    copy.mkdir()
    with mock.patch("ledger.wal.IDLE_SECONDS", 3600), ledger.open(study.folder) as log:
        log.append("lab.note", {})  # only in the WAL while the log is open
        for suffix in "", *beside:
            shutil.copy(study / f"ledger.db{suffix}", copy)
            (copy / f"ledger.db{suffix}").chmod(mode)
    copy.chmod(0o555)
    before = {path: path.read_bytes() for path in copy.iterdir()}
    # Permissions bind root only once it gives up the right to override them.
    bound = [program("setpriv"), "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    command = [*bound, sys.executable, "-c", READER, copy]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.stdout == f"{size}\n{copy}/ledger.db or its folder is read-only\n", result.stderr
    assert {path: path.read_bytes() for path in copy.iterdir()} == before
