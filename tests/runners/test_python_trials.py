"""Whatever a user's function does is one trial's outcome, and leaves the others alone."""

import site
import sys
import tempfile
import textwrap

import pytest

import ledger
from tests.study import ROOT, Study

ONE_ARM = """\
stage = "pilot"
title = "What functions do"
seed = 7
[items]
file = "items.csv"
id = "id"
[conditions]
arm = ["only"]
[protocol]
kind = "python"
function = "trial.py:run"
"""


def run(study, ids, source, settings="", workers=1):
    """Each item's outcome, with the text of its blobs."""
    study.write("design.toml", ONE_ARM + settings)
    study.write("items.csv", "\n".join(["id", *ids]))
    study.write("trial.py", source)
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", "--workers", workers)
    item_of = {e.data["trial"]: e.data["item"] for e in study.events("ledger.trial.started")}
    with ledger.open(study.folder) as log:
        verified = log.verify()
        return {
            item_of[e.data["trial"]]: e.data
            | {name: verified.blob(ref).decode() for name, ref in e.blobs.items()}
            for e in study.events("ledger.trial.finished")
        }


FAILURES = {
    "raises": ("raise ValueError('no luck')", "raised", "ValueError: no luck"),
    "raises_in_library": ("json.loads('{')", "raised", 'File "json/decoder.py"'),
    "opens_nothing": ("open(os.path.abspath('gone.txt'))", "raised", "directory: 'gone.txt'"),
    "opens_its_folder": ("open(os.getcwd())", "raised", "Is a directory: '.'"),
    "child_fails": ("subprocess.check_call([sys.executable, '-Sc', '1/0'])", "raised", "status 1"),
    "exits": ("sys.exit(0)", "raised", "SystemExit: 0"),
    "interrupts": ("raise KeyboardInterrupt", "raised", "KeyboardInterrupt"),
    "reads_input": ("input()", "raised", "EOFError"),
    "hangs": ("time.sleep(600)", "timeout", "within 2 seconds"),
    "vanishes": ("os._exit(3)", "crashed", "status 3"),
    "is_killed": ("os.kill(os.getpid(), 9)", "crashed", "signal 9"),
    # A sparse file stands in for a gigabyte of printing.
    "floods": ("os.ftruncate(1, 2**30); print(); time.sleep(600)", "crashed", "more than 1 GiB"),
    "returns_nothing": ("pass", "invalid", "found None"),
    "returns_number": ("return 1.0", "invalid", "expected a dict"),
    "returns_nan": ("return {'score': float('nan')}", "invalid", "Return None"),
    "returns_infinity": ("return {'score': -float('inf')}", "invalid", "result.score"),
    "returns_nested_nan": ("return {'all': [float('nan')]}", "invalid", "NaN"),
    "returns_huge": ("return {'score': 1e200}", "invalid", "too large"),
    "returns_set": ("return {'score': {1}}", "invalid", "type set"),
    "returns_cycle": ("a = []; a.append(a); return {'a': a}", "invalid", "Circular"),
    "returns_deep": (
        "sys.setrecursionlimit(9999); return {'a': json.loads('[' * 2000 + ']' * 2000)}",
        "crashed",
        "nested too deeply",
    ),
}
SUCCESSES = {
    "undefined": ("return {'score': None, 'ok': True}", {"score": None, "ok": True}),
    "numpy": (
        "import numpy as n; return {'a': n.float32(.5), 'b': n.int64(2), 'c': n.arange(2)}",
        {"a": 0.5, "b": 2},
    ),
    "prints": ("print('x' * 5_000_000, 'end'); return {'a': 1}", {"a": 1}),
    "closes_stdout": ("sys.stdout.close(); os.write(2, b'ok'); return {'a': 1}", {"a": 1}),
    "replaces_stdout": ("sys.stdout = object(); return {'a': 1}", {"a": 1}),
    "uses_a_pool": (
        "import multiprocessing as m; return {'a': sum(m.Pool(2).map(abs, [-1, -2]))}",
        {"a": 3},
    ),
}


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    cases = FAILURES | SUCCESSES
    source = "import json, os, subprocess, sys, time\n"
    source += "".join(f"def {name}():\n    {case[0]}\n" for name, case in cases.items())
    source += "def run(item, condition, trial):\n    return globals()[item['id']]()\n"
    source = "import numpy\n" + source  # slow, so outside the time limit
    study = Study.create(tmp_path_factory.mktemp("functions") / "study")
    return run(study, cases, source, "timeout = 2", workers=2)


@pytest.mark.parametrize("name", FAILURES)
def test_a_failing_function_is_a_failed_trial_with_its_cause(outcomes, name):
    _, cause, words = FAILURES[name]
    assert (outcomes[name]["status"], outcomes[name]["cause"]) == ("failed", cause)
    assert words in outcomes[name]["error"]


@pytest.mark.parametrize("name", SUCCESSES)
def test_numbers_are_metrics_whatever_else_the_function_does(outcomes, name):
    assert (outcomes[name]["status"], outcomes[name]["metrics"]) == (
        "completed",
        SUCCESSES[name][1],
    )


def test_other_values_and_the_end_of_the_output_are_kept(outcomes):
    assert outcomes["numpy"]["details"] == '{"c": [0, 1]}'
    assert outcomes["prints"]["output"] == f"[4,934,469 bytes left out]\n{'x' * 65531} end\n"


def test_errors_name_no_folder_of_this_machine(outcomes):
    folders = tempfile.gettempdir(), ROOT, sys.prefix, sys.base_prefix, *site.getsitepackages()
    assert [folder for folder in folders if str(folder) in str(outcomes)] == []


@pytest.mark.parametrize(("reuse", "counts"), [("false", [1, 1, 1]), ("true", [1, 2, 3])])
def test_module_state_is_shared_only_on_request(study, reuse, counts):
    source = """
        calls = []
        def run(item, condition, trial):
            calls.append(1)
            return {"n": len(calls)}
    """
    found = run(study, "abc", source, f"reuse_process = {reuse}")
    assert [outcome["metrics"]["n"] for outcome in found.values()] == counts


@pytest.mark.parametrize(
    "act",
    [
        "os.makedirs('out/deep'); Path('out/deep/a').touch()",
        "Path('trial.py').write_text('')",
        "os.remove('made-on-import')",
    ],
)
def test_every_trial_starts_with_the_same_files(study, act):
    source = f"""
        import os
        from pathlib import Path
        Path("made-on-import").write_text("x")
        def run(item, condition, trial):
            seen = {{str(p): p.stat().st_size for p in Path().rglob("*")}}
            {act}
            return seen
    """
    first, second = (outcome["metrics"] for outcome in run(study, "ab", source).values())
    assert first == second
    assert first["made-on-import"] == 1
    assert (study / "trial.py").read_text() == textwrap.dedent(source)


def test_what_a_trial_started_ends_before_the_next_begins(study, tmp_path):
    source = f"""
        import fcntl, subprocess
        def run(item, condition, trial):
            file = open({str(tmp_path / "lock")!r}, "w")
            fcntl.flock(file, fcntl.LOCK_EX)  # waits for as long as an earlier child lives
            subprocess.Popen(["sleep", "60"], stdout=file)
            return {{}}
    """
    found = run(study, "ab", source, "timeout = 5")
    assert [outcome["status"] for outcome in found.values()] == ["completed"] * 2


@pytest.mark.parametrize("regular", [True, False])
def test_helpers_may_have_our_names_and_the_librarys(study, regular):
    for name in "api", "audit", "json", "stages/design", "runners/deep/one", "token/own":
        study.write(f"{name}.py", "VALUE = 1")
    for package in ["token", "stages", "runners"] if regular else ["token"]:
        study.write(f"{package}/__init__.py", "")
    source = """
        import api, audit, json, runners.deep.one, token.own
        from stages import design
        def run(item, condition, trial):
            modules = api, audit, json, design, runners.deep.one, token.own
            return {"n": sum(module.VALUE for module in modules)}
    """
    assert run(study, "a", source)["a"]["metrics"] == {"n": 6}


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("import not_installed\ndef run(a, b, c): ...", "No module named 'not_installed'"),
        ("import os\nos._exit(4)\ndef run(a, b, c): ...", "status 4"),
        ("def run(item): ...", "must take (item, condition, trial)"),
    ],
)
def test_a_function_that_cannot_load_stops_the_run_before_any_trial(study, source, words):
    study.write("trial.py", source)
    study.ledger("freeze", "design.toml")
    before = len(study.events())
    assert words in study.ledger("run", "pilot", status=2).err
    assert len(study.events()) == before
