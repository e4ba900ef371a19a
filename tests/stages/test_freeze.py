"""Starting a study and freezing a design in it."""

import getpass
import re
import shutil
import socket

import pytest

from tests.study import DESIGN, Study, run_cli


def test_init_starts_a_study_once(tmp_path):
    first, again = (run_cli("init", "a/b", "--json", cwd=tmp_path).json for _ in range(2))
    assert (first["created"], again["created"], again["key"]) == (True, False, first["key"])
    assert len(Study(tmp_path / "a/b").events()) == 1


def test_check_needs_no_study_and_freeze_does(study):
    for file in study.folder.glob("ledger.db*"):
        file.unlink()
    facts = study.ledger("check", "design.toml", "--json").json
    assert facts.items() >= {"ok": True, "trials": 32, "items": 16, "clusters": 8}.items()
    assert "ledger init" in study.ledger("freeze", "design.toml", status=2).err
    assert not (study / "ledger.db").exists()


def test_freezing_again_appends_nothing_and_restores_the_commitment(study):
    def commitment():
        return {file.name: file.read_bytes() for file in (study / "frozen/pilot").iterdir()}

    study.edit("design.toml", "seed = 7", 'files = ["."]')  # takes neither the log nor frozen/
    first, written = study.ledger("freeze", "design.toml", "--json").json, commitment()
    assert written.keys() == {"checkpoint", "design.toml", "manifest.json", "plan.md"}
    assert study.ledger("freeze", study / "design.toml", "--json").json == first | {"new": False}
    shutil.rmtree(study / "frozen")
    assert "Nothing changed" in study.ledger("freeze", "design.toml").out
    assert (commitment(), len(study.events())) == (written, 2)


@pytest.mark.parametrize(
    ("name", "old", "new", "shown"),
    [
        ("design.toml", "seed = 7", "seed = 8", "-seed = 7\n+seed = 8"),
        ("plan.md", "help", "harm", "+We expect the example to harm."),
        ("items.csv", "q0,t0,0,1", "q0,t0,0,9", "-q0,t0,0,1\n+q0,t0,0,9"),
        ("trial.py", "def run", "# why\ndef run", "+# why"),
        ("items.csv", "\n", "\r\n", "items.csv: only its line endings changed"),
    ],
)
def test_a_changed_design_is_refused_with_the_difference(study, name, old, new, shown):
    study.ledger("freeze", "design.toml")
    study.edit(name, old, new)
    error = study.ledger("freeze", "design.toml", status=2).err
    assert shown in error
    assert "ledger amend" in error
    assert len(study.events()) == 2
    assert (study / "frozen/pilot/design.toml").read_text() == DESIGN


def test_a_refusal_does_not_show_withheld_content(study):
    study.edit("design.toml", "seed = 7", 'withheld = ["items.csv"]')
    study.ledger("freeze", "design.toml")
    study.edit("items.csv", "q0,t0,0,1", "q0,t0,0,secret")
    error = study.ledger("freeze", "design.toml", status=2).err
    assert "items.csv: changed" in error
    assert "secret" not in error


@pytest.mark.parametrize(
    ("pattern", "taken"),
    [
        ("d/*.txt", ["d/a.txt"]),
        ("d/**/*.txt", ["d/a.txt", "d/e/b.txt"]),
        ("d", ["d/a.txt", "d/e/b.txt"]),
        ("d/.env", ["d/.env"]),
        ("set[1]", ["set[1]/c.txt"]),
        ("../up/*", ["../up/d.txt"]),
    ],
)
def test_files_names_what_else_is_taken(study, pattern, taken):
    for name in "d/a.txt", "d/e/b.txt", "d/.env", "d/__pycache__/x", "set[1]/c.txt", "../up/d.txt":
        study.write(name, name)
    study.edit("design.toml", "seed = 7", f'files = ["{pattern}"]')
    files = study.ledger("freeze", "design.toml", "--json").json["files"]
    assert files == sorted([*taken, "items.csv", "plan.md", "trial.py"])


def test_a_glob_cannot_freeze_the_private_key(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path / "home"))
    study = Study.create(tmp_path)
    study.edit("design.toml", "seed = 7", 'files = ["."]')
    assert "private keys" in study.ledger("freeze", "design.toml", status=2).err
    assert len(study.events()) == 1


def test_stages_may_not_differ_only_in_case(study):
    study.ledger("freeze", "design.toml")
    study.edit("design.toml", '"pilot"', '"Pilot"')
    assert "only in case" in study.ledger("freeze", "design.toml", status=2).err


@pytest.mark.parametrize("inside", [True, False])
def test_the_log_names_no_path_user_or_host(study, tmp_path, home, inside):
    target = study if inside else Study.create(tmp_path / "other")
    run_cli("-C", target.folder, "freeze", study / "design.toml", cwd=tmp_path)
    stored = "".join(target.ledger("log", seq, "--json").out for seq in (0, 1))
    assert "Does a worked example help?" in stored
    for private in tmp_path.name, str(home), getpass.getuser(), socket.gethostname():
        assert not re.search(rf"(?<![\w-]){re.escape(private)}(?![\w-])", stored)
    assert not re.search(r'"/\w', stored)
