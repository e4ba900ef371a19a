"""Where private keys live, and how they are rotated, backed up and moved."""

import base64
import json
import shutil
import stat

import pytest

import ledger
from tests.study import Study


@pytest.fixture(autouse=True)
def machine(tmp_path, monkeypatch):
    """Moves to the machine of a given name. Tests start on "first"."""

    def move_to(name):
        monkeypatch.setenv("LEDGER_HOME", str(tmp_path / name))

    move_to("first")
    return move_to


@pytest.fixture
def backup(study, tmp_path):
    study.ledger("key", "backup", tmp_path / "backup")
    return tmp_path / "backup"


def test_keys_are_private_and_nowhere_in_the_study(finished, backup, tmp_path):
    finished.ledger("key", "rotate")
    finished.ledger("export", "study.ledger")
    keys = tmp_path / "first/keys"
    for path in backup, keys, *keys.rglob("*"):
        assert stat.S_IMODE(path.stat().st_mode) == (0o700 if path.is_dir() else 0o600), path
    (held,) = [json.loads(path.read_text()) for path in keys.glob("*/secrets.json")]
    shared = b"".join(path.read_bytes() for path in finished.folder.rglob("*") if path.is_file())
    for text in *held["signing"], held["sealing"]:
        raw = base64.b64decode(text)
        assert not any(form in shared for form in (raw, text.encode(), raw.hex().encode()))


def test_a_rotation_keeps_earlier_keys_checkpoints_and_freezes_good(study):
    study.ledger("freeze", "design.toml")
    old = study.ledger("key", "show").out.strip()
    study.write("held", study.ledger("checkpoint").out)
    new = study.ledger("key", "rotate").out.strip()
    assert new != old
    assert study.ledger("key", "show", "--json").json == {"key": new, "earlier": [old]}
    study.ledger("run", "pilot")
    study.ledger("verify", "--checkpoint", "held", "--key", old)
    study.ledger("verify", "--key", new)


def test_without_the_key_a_study_is_read_and_the_refusal_says_what_to_do(finished, machine):
    readers = [["verify"], ["status"], ["log"], ["checkpoint"], ["key", "show"]]
    numbers, size = finished.analysis(), len(finished.events())
    machine("second")
    for command in readers:
        finished.ledger(*command)
    assert finished.analysis() == numbers
    for command in ["run", "pilot"], ["key", "rotate"], ["key", "backup", "../key"]:
        refused = finished.ledger(*command, status=2).err
        assert "private key is not on this machine" in refused
        assert "ledger key restore FILE" in refused
    assert len(finished.events()) == size


def test_a_backup_moves_the_keys_and_the_last_checkpoint(study, tmp_path, machine):
    older = Study(shutil.copytree(study.folder, tmp_path / "older"))
    study.ledger("key", "rotate")
    study.ledger("freeze", "design.toml")
    study.ledger("key", "backup", "../key")
    machine("second")
    study.ledger("key", "restore", "../key")
    assert "older or diverged" in older.ledger("key", "rotate", status=1).err
    study.ledger("run", "pilot")
    study.ledger("verify")


def test_a_backup_from_before_a_rotation_loses_no_key_and_says_what_it_lacks(
    study, backup, machine
):
    study.ledger("key", "rotate")
    study.ledger("key", "restore", backup)
    study.ledger("freeze", "design.toml")
    machine("second")
    assert "before the last rotation" in study.ledger("key", "restore", backup, status=2).err
    study.ledger("run", "pilot", status=2)


@pytest.mark.parametrize(
    ("file", "cause"),
    [("key", "inside the study"), ("../backup", "exists"), ("../none/key", "cannot write")],
)
def test_a_backup_is_refused_in_a_bad_place(study, backup, file, cause):
    assert cause in study.ledger("key", "backup", file, status=2).err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"origin": "another"}, "holds the keys of another"),
        ({"signing": ["AAAA"]}, "damaged"),
        ({"signing": []}, "damaged"),
        ({"sealing": 7}, "damaged"),
        ({"checkpoint": "torn"}, "damaged"),
    ],
)
def test_a_bad_backup_is_refused_and_installs_nothing(study, backup, machine, change, cause):
    content = json.loads(backup.read_text())
    (content if "checkpoint" in change else content["secrets"]).update(change)
    backup.write_text(json.dumps(content))
    machine("second")
    assert cause in study.ledger("key", "restore", backup, status=2).err
    assert not list(backup.with_name("second").rglob("secrets.json"))


@pytest.mark.parametrize("damage", [{"signing": ["AAAA"]}, {"sealing": None}])
def test_a_damaged_key_file_is_named_and_a_backup_replaces_it(study, backup, damage):
    with ledger.open(study.folder) as log:
        path = log.vault.folder / "secrets.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    assert f"{path} is damaged" in study.ledger("freeze", "design.toml", status=2).err
    study.ledger("verify")
    path.unlink()
    study.ledger("key", "restore", backup)
    study.ledger("freeze", "design.toml")
