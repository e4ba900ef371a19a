"""Verifying in several processes gives what one process gives."""

import shutil
import subprocess
import sys
import threading
from hashlib import sha256
from unittest import mock

import pytest

import ledger
from ledger import VerificationError, bundle, scanners, spans
from ledger.blobs import Blob
from ledger.events import Draft
from tests.study import Study

CUT = spans.WIDEST  # where the second of two processes starts
SIZE = 2 * CUT + 37
BLOB = Blob.of(b"the reply")


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """The second process's share has a blob and a change of key."""
    with ledger.init(tmp_path_factory.mktemp("large")) as log:
        log.append_many(("lab.sample", n) for n in range(1, CUT + 5))
        log.writer.append(Draft("lab.file", b"{}", None, {"file": BLOB}))
        log.writer.rotate_key()
        log.append_many(("lab.sample", n) for n in range(CUT + 7, SIZE))
        return log.folder


@pytest.fixture
def large(original, tmp_path, monkeypatch):
    """A copy, with a home of its own so that appending to it abandons no other copy."""
    monkeypatch.setattr(scanners, "_LEAST_EVENTS", 1000)
    monkeypatch.setattr(scanners, "cores", lambda: 2)
    shutil.copytree(ledger.files.home() / "keys", tmp_path / "home/keys")
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "home"))
    return Study(shutil.copytree(original, tmp_path / "large"))


@pytest.fixture
def scanned_here():
    """Counts the events that this process scanned."""
    with mock.patch.object(spans, "scan", wraps=spans.scan) as scan:
        yield lambda: sum(len(call.args[1]) for call in scan.call_args_list)


def outcome(log):
    try:
        verified = log.verify()
    except VerificationError as error:
        return error.problems, error.size
    hashes = [verified.hash(seq) for seq in range(verified.size)]
    return hashes, verified.keys, list(verified.own_events())


def alone(log):
    with mock.patch.object(scanners, "cores", return_value=1):
        return outcome(log)


def test_other_processes_scan_all_of_a_sound_log(large, scanned_here):
    with ledger.open(large.folder) as log:
        found = outcome(log)
        assert scanned_here() == 0
        assert found == alone(log)
        assert len(found[0]) == SIZE


def rehashed(seq):
    return f"UPDATE events SET body = body || ' ', hash = leaf(body || ' ') WHERE seq = {seq};"


@pytest.mark.parametrize(
    ("script", "seq"),
    [
        (rehashed(CUT - 1), CUT - 1),
        (rehashed(CUT), CUT),
        (rehashed(SIZE - 9) + rehashed(9), 9),
        (f"UPDATE events SET hash = zeroblob(32) WHERE seq = {CUT - 1}", CUT - 1),
        (f"DELETE FROM events WHERE seq = {CUT}", CUT),
        (f"INSERT INTO events VALUES ({2**63 - 1}, '', '')", SIZE),
        ("DELETE FROM blobs", CUT + 5),
        ("UPDATE tree SET hash = zeroblob(32) WHERE level = 4 AND position = 300", None),
        ("DELETE FROM tree WHERE level = 13", None),
    ],
)
def test_the_first_bad_event_is_the_same(large, script, seq):
    with large.database() as db:
        db.create_function("leaf", 1, lambda body: sha256(b"\0" + body.encode()).digest())
        db.executescript(script)
    with ledger.open(large.folder) as log:
        problems, size = outcome(log)
        assert problems[0].seq == seq
        assert (problems, size) == alone(log)


@pytest.mark.parametrize(
    ("target", "name", "value"),
    [
        (sys, "executable", "/no/such/python"),
        (scanners, "_PROGRAM", "raise SystemExit(1)"),
        (scanners, "_PROGRAM", f"{scanners._PROGRAM}; sys.stdout.truncate(5000)"),
    ],
    ids=["cannot start", "fails", "is cut short"],
)
def test_a_scanner_that_does_not_deliver_costs_only_time(large, scanned_here, target, name, value):
    with ledger.open(large.folder) as log, mock.patch.object(target, name, value):
        assert log.verify().size == scanned_here() == SIZE


def test_a_sound_file_in_its_place_does_not_vouch_for_the_open_one(large, original):
    with large.database() as db:
        db.execute("UPDATE events SET body = body || ' ' WHERE seq = 7")
    with ledger.open(large.folder) as log:
        large.folder.rename(large.folder.with_name("moved"))
        shutil.copytree(original, large.folder)
        assert outcome(log)[0][0].seq == 7


def test_nothing_is_imported_from_the_current_folder(large, scanned_here, monkeypatch):
    large.write("msgspec.py", "raise SystemExit")
    monkeypatch.chdir(large.folder)
    monkeypatch.setenv("PYTHONPATH", ".")
    with ledger.open(large.folder) as log:
        log.verify()
    assert scanned_here() == 0


def test_events_not_yet_committed_are_scanned_here(large, scanned_here):
    with ledger.open(large.folder) as log, log.writer.transaction() as transaction:
        transaction.add(Draft.custom("lab.note", 1))
        transaction.sign()
        assert log.verify().size == SIZE + 1
        assert 0 < scanned_here() < CUT


def test_others_may_append_meanwhile(large):
    done = threading.Event()

    def append():
        with ledger.open(large.folder) as log:
            while not done.is_set():
                log.append("lab.note", 1)

    writer = threading.Thread(target=append)
    writer.start()
    try:
        with ledger.open(large.folder) as log:
            sizes = [log.verify().size for _ in range(3)]
    finally:
        done.set()
        writer.join()
    assert SIZE <= sizes[0] < sizes[-1]


def test_many_new_events_are_shared_out_too(large, scanned_here):
    with ledger.open(large.folder) as log:
        earlier = log.verify()
        log.append_many(("lab.sample", n) for n in range(2 * CUT))
        assert log.verify(since=earlier).size == SIZE + 2 * CUT
        assert scanned_here() == 0


def test_a_bundle_is_verified_in_one_process(large, tmp_path):
    with ledger.open(large.folder) as log:
        bundle.export(log.verify(), tmp_path / "all.ledger")
        expected = outcome(log)
    with ledger.open(tmp_path / "all.ledger") as log, mock.patch.object(subprocess, "Popen", None):
        assert outcome(log) == expected


def test_the_tools_own_events_are_read_without_the_users(large):
    with ledger.open(large.folder) as log:
        earlier = log.verify()
        log.writer.rotate_key()
        log.writer.rotate_key()
        later, again = log.verify(since=earlier), log.verify(since=earlier)
        with large.database() as db:
            db.execute("DELETE FROM events WHERE seq = 7")
        assert [event.seq for event in earlier.own_events()] == [0, CUT + 6]
        assert [event.seq for event in later.own_events(1)] == [CUT + 6, SIZE, SIZE + 1]
        assert [event.seq for event in again.own_events(SIZE + 1)] == [SIZE + 1]
        with large.database() as db:
            db.execute("UPDATE events SET body = body || ' ' WHERE seq = 0")
        with pytest.raises(VerificationError, match="event 0: it changed"):
            list(later.own_events())
