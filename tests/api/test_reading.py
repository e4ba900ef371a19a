"""`status`, `log` and `diff`."""

import pytest

import ledger
from tests.study import run_cli

ESCAPES = "\x1b[2J\x9b\u202e\x07"


@pytest.fixture
def frozen(study):
    study.ledger("freeze", "design.toml")
    return study


def test_status_follows_a_stage_from_any_folder_of_the_study(study):
    def stages():
        found = run_cli("status", "--json", cwd=study / "sub").json["stages"]
        return [(stage["stage"], stage["state"], stage["trials"]["missing"]) for stage in found]

    (study / "sub").mkdir()
    assert stages() == []
    study.ledger("freeze", "design.toml")
    assert stages() == [("pilot", "frozen", 32)]
    study.ledger("run", "pilot")
    assert stages() == [("pilot", "finished", 0)]


def test_log_filters_events(frozen):
    def listed(*options):
        return [event["seq"] for event in frozen.ledger("log", *options, "--json").json["events"]]

    with ledger.open(frozen.folder) as log:
        log.append_many([("lab.note", {"stage": "pilot"}), ("lab.sample", {"x": 1})])
    assert listed() == listed("-n", 10**30) == [0, 1, 2, 3]
    assert (listed("--stage", "pilot"), listed("--type", "lab.")) == ([1], [2, 3])
    assert listed("--type", "lab.", "-n", 1) == [3]
    assert "No event matches" in frozen.ledger("log", "--stage", "pilto").err


def test_log_shows_one_event_with_its_content(frozen):
    assert "We expect the example to help." in frozen.ledger("log", 1).out
    assert "events 0 to 1" in frozen.ledger("log", 2, status=2).err


def test_log_keeps_withheld_content_sealed(study):
    study.edit("design.toml", "seed = 7", 'withheld = ["plan.md"]')
    study.ledger("freeze", "design.toml")
    assert study.ledger("log", 1, "--json").json["contents"]["file:plan.md"] == "(sealed)"


@pytest.mark.parametrize("target", [(), ("pilot",), ("design.toml",)])
def test_diff_compares_the_working_files_with_the_freeze(frozen, tmp_path, target):
    (frozen / "pilot").mkdir()  # a folder that is named after the stage
    command = "-C", frozen.folder, "diff", *target
    assert run_cli(*command, cwd=tmp_path).out == "Stage pilot is as frozen.\n"
    frozen.write("empty.py", "")
    frozen.edit("trial.py", "def run", "import empty\ndef run")
    shown = run_cli(*command, cwd=tmp_path).out
    assert "+import empty" in shown
    assert "empty.py: added" in shown


def test_diff_says_what_it_cannot_compare(frozen):
    assert "did you mean 'pilot'?" in frozen.ledger("diff", "pilto", status=2).err
    (frozen / "items.csv").unlink()
    assert "items.csv does not exist" in frozen.ledger("diff").out
    (frozen / "design.toml").unlink()
    assert "design.toml: not in the study's folder" in frozen.ledger("diff").out


def test_escapes_in_a_users_text_never_reach_the_terminal(study):
    study.write(f"data/{ESCAPES}.txt", ESCAPES)
    study.edit("design.toml", "seed = 7", 'files = ["data"]')
    results = [study.ledger("freeze", "design.toml")]
    with ledger.open(study.folder) as log:
        log.append("lab.note", {ESCAPES: ESCAPES})
    study.write("plan.md", ESCAPES)
    results.append(study.ledger("freeze", "design.toml", status=2))
    for command in ["log"], ["log", 1], ["log", 2], ["diff"]:
        results += [study.ledger(*command), study.ledger(*command, "--json")]
    for result in results:
        text = result.out + result.err
        assert "[2J" in text
        assert not set(text) & set("\x1b\x9b\u202e\x07")
