"""An older or diverged copy is not written to until the restore is recorded."""

import shutil
from unittest import mock

import pytest

import ledger
from ledger import writer
from ledger.vault import Vault
from tests.study import Study

REFUSAL = "older or diverged copy"


def copy_of(study):
    return Study(shutil.copytree(study.folder, study.folder.with_name("copy")))


def append(study, count, text="note"):
    with ledger.open(study.folder) as log:
        for _ in range(count):
            log.append("lab.note", {"text": text})


@pytest.fixture
def older(study):
    """A copy from after the freeze, of a study that then went on."""
    study.ledger("freeze", "design.toml")
    older = copy_of(study)
    append(study, 3)
    return older


@pytest.mark.parametrize(
    "command",
    [
        ["run", "pilot"],
        ["freeze", "second.toml"],
        ["key", "rotate"],
        ["flag", "--stage", "pilot", "--reason", "odd", "--author", "A"],
    ],
)
def test_an_older_copy_refuses_every_command_that_writes(older, command):
    older.write("second.toml", (older / "design.toml").read_text().replace("pilot", "second"))
    refused = older.ledger(*command, status=1).err
    assert REFUSAL in refused
    assert "ledger restore --reason" in refused
    assert older.ledger("verify", "--json").json["size"] == 2


def test_a_refusal_does_not_wear_off(older):
    for _ in range(2):
        with ledger.open(older.folder) as log:
            for _ in range(2):
                with pytest.raises(ledger.CheckError, match=r"\(2 events\).*\(5 events\)"):
                    log.append_many([("lab.note", {})])


@pytest.mark.parametrize("count", [2, 3, 40])
def test_a_diverged_copy_is_refused_whatever_its_length(study, tmp_path, monkeypatch, count):
    diverged = copy_of(study)
    study.ledger("key", "backup", tmp_path / "key")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("LEDGER_HOME", str(tmp_path / "elsewhere"))
        diverged.ledger("key", "restore", tmp_path / "key")
        append(diverged, count, "other")
    append(study, 3)
    with pytest.raises(ledger.CheckError, match=REFUSAL):
        append(diverged, 1)


def test_a_recorded_restore_allows_writes_and_shows_in_the_analysis(study, older):
    given_up = study.ledger("checkpoint").out
    older.ledger("restore", "--reason", " ", status=2)
    older.ledger("restore", "--reason", "The disk failed")
    assert given_up in older.events("ledger.restored")[0].data.values()
    older.ledger("run", "pilot")
    for form in [], ["--json"]:
        shown = " ".join(older.ledger("analyze", "pilot", *form).out.split())
        assert "restored from an older copy at event 2: The disk failed" in shown
    assert REFUSAL in study.ledger("run", "pilot", status=1).err


def test_the_newest_copy_has_no_restore_to_record(study, older):
    assert "nothing to record" in study.ledger("restore", "--reason", "Why", status=2).err


def test_a_restore_sets_aside_only_the_freezes_that_the_copy_lacks(study, older):
    study.write("second.toml", (study / "design.toml").read_text().replace("pilot", "second"))
    study.ledger("freeze", "second.toml")
    published = (study / "frozen/second/checkpoint").read_bytes()
    shutil.copy(older / "ledger.db", study / "ledger.db")
    study.ledger("verify", status=1)
    study.ledger("restore", "--reason", "The disk failed")
    assert (study / "frozen/.abandoned-2/second/checkpoint").read_bytes() == published
    assert [path.parent.name for path in study.folder.glob("frozen/*/checkpoint")] == ["pilot"]
    study.ledger("freeze", "second.toml")
    study.ledger("verify")


def test_the_checkpoint_is_saved_now_and_then_and_on_close(study, monkeypatch):
    clock = mock.Mock()
    monkeypatch.setattr(writer, "time", clock)
    with mock.patch.object(Vault, "remember", autospec=True, side_effect=Vault.remember) as saves:
        with ledger.open(study.folder) as log:
            for now in [0] * 50 + [60] * 50:
                clock.monotonic.return_value = now
                log.append("lab.note", {})
        assert [call.args[1].size for call in saves.call_args_list] == [2, 52, 101]


def test_the_checkpoint_is_saved_on_close_even_after_a_refused_append(study):
    with ledger.open(study.folder) as log:
        log.append("lab.note", {})
    older = copy_of(study)
    with mock.patch.object(writer, "_REMEMBER_SECONDS", 1e9), ledger.open(study.folder) as log:
        log.append_many([])  # the first transaction always saves it
        log.append("lab.note", {"n": 1}, key="k")
        with pytest.raises(ledger.InputError):
            log.append("lab.note", {"n": 2}, key="k")
    with pytest.raises(ledger.CheckError, match=REFUSAL):
        append(older, 1)


def test_a_damaged_saved_checkpoint_stops_writes_and_names_the_way_on(older):
    with ledger.open(older.folder) as log:
        (log.vault.folder / "checkpoint").write_text("torn")
    assert "move that file away" in older.ledger("run", "pilot", status=2).err
    older.ledger("verify")


def test_a_restore_that_was_cut_short_can_be_finished(study):
    older = (study / "ledger.db").read_bytes()
    study.ledger("freeze", "design.toml")
    study.write("ledger.db", older)
    with ledger.open(study.folder) as log:
        log.writer.record_restore("The disk failed")  # and frozen/ is not yet set aside
    study.ledger("verify", status=1)
    study.ledger("restore", "--reason", "The disk failed")
    study.ledger("verify")
