"""At rest `ledger.db` alone has every event, and a copy that lacks some is noticed."""

import shutil
import subprocess
import sys
import threading

import pytest

import ledger
from ledger import wal
from tests.study import Study


@pytest.fixture
def reader(study):
    """Another connection, as a server has, which keeps SQLite from folding the WAL itself."""
    with ledger.open(study.folder) as log:
        log.verify()
        yield log


def events_in_a_copy(study):
    copy = study.folder.with_name("copy")
    copy.mkdir(exist_ok=True)
    subprocess.run(["cp", study / "ledger.db", copy], check=True)  # closing it here would unlock it
    with ledger.open(copy) as log:
        return log.verify().size


def test_each_command_leaves_the_wal_empty(study, reader):
    for command in ["freeze", "design.toml"], ["run", "pilot"], ["key", "rotate"]:
        study.ledger(*command)
        assert (study / "ledger.db-wal").stat().st_size == 0
        assert events_in_a_copy(study) == reader.verify().size


def test_each_method_of_a_study_that_stays_open_does(study, reader):
    opened = ledger.Study(study.folder)
    opened.freeze(study / "design.toml")
    assert events_in_a_copy(study) == 2
    opened.deviate("pilot", "Why")
    assert events_in_a_copy(study) == 3


@pytest.mark.parametrize("ending", ["", "log.close()"])
def test_a_program_does_whether_or_not_it_closes_its_log(study, reader, ending):
    program = f"import ledger; log = ledger.open('.'); log.append('lab.note', 1); {ending}"
    subprocess.run([sys.executable, "-c", program], cwd=study.folder, check=True)
    assert events_in_a_copy(study) == 2


def test_a_log_that_stays_open_does_after_a_pause(study, monkeypatch):
    folded, fold = threading.Event(), wal.fold
    monkeypatch.setattr(wal, "IDLE_SECONDS", 0)
    with ledger.open(study.folder) as log:
        monkeypatch.setattr(wal, "fold", lambda s: (fold(s), s is log.store and folded.set()))
        log.append("lab.note", 1)
        assert folded.wait(60)
        assert events_in_a_copy(study) == 2


def test_a_reader_that_held_the_writer_up_does_when_it_closes(study, reader):
    with ledger.open(study.folder) as slow, slow.store.snapshot():
        slow.store.size()
        with ledger.open(study.folder) as log:
            log.append("lab.note", 1)
        assert events_in_a_copy(study) == 1
    assert events_in_a_copy(study) == 2


def test_a_log_behind_frozen_is_refused_on_any_machine(study, tmp_path, monkeypatch):
    older = (study / "ledger.db").read_bytes()
    study.ledger("key", "backup", tmp_path / "key")
    study.ledger("freeze", "design.toml")
    study.write("ledger.db", older)
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "elsewhere"))
    assert "ledger.db-wal" in study.ledger("verify", status=1).out
    study.ledger("key", "restore", tmp_path / "key")
    with ledger.open(study.folder) as log, pytest.raises(ledger.CheckError, match="frozen/pilot"):
        log.append("lab.note", 1)
    study.ledger("restore", "--reason", "The WAL was lost")
    study.ledger("freeze", "design.toml")
    study.ledger("verify")


def test_verify_says_when_this_machine_has_signed_more(study, tmp_path):
    study.ledger("freeze", "design.toml")
    older = Study(shutil.copytree(study.folder, tmp_path / "older"))
    study.ledger("deviate", "pilot", "--reason", "Why")
    warning = "it has 2 events, and this machine has signed 3"
    assert warning in older.ledger("verify", "--json").json["summary"][-1]
    assert "older copy" not in study.ledger("verify").out
