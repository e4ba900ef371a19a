"""`ledger gate` on users' own programs, with real runtimes."""

import json
import sys
import venv

import pytest

import ledger
from ledger import InputError
from ledger.runners.gate.inputs import read_inputs
from ledger.runners.progress import Progress
from ledger.runners.runtimes import install
from ledger.stages.events.effects import Observation
from ledger.stages.gate.comparison import differences
from tests.study import Study

PYTHONS = ("--old", "python=3.9.23", "--new", "python=3.14.8")
READ = "import json, sys\nvalue = json.load(sys.stdin)\n"
# From Python 3.12, sum() compensates for rounding: ten times 0.1 is no longer just under 1.
SUM = READ + "print(json.dumps({'total': sum(value)}))\n"
LOOP = READ + "total = 0\nfor part in value: total += part\nprint(json.dumps({'total': total}))\n"
TENTHS = json.dumps([0.1] * 10)


@pytest.fixture
def folder(tmp_path, runtimes):
    """No study: only a user's files."""
    folder = Study(tmp_path)
    folder.write("old.py", SUM)
    folder.write("new.py", LOOP)
    folder.write("inputs.jsonl", f"[1, 2]\n{TENTHS}\n")
    return folder


def gate(folder, *more, runtimes=PYTHONS, before="old.py", status=0):
    options = ("--before", before, "--inputs", "inputs.jsonl", "--workers", 1)
    return folder.ledger("gate", *runtimes, *options, *more, status=status)


def test_an_upgrade_that_changes_the_output_is_blocked_and_shown_side_by_side(folder):
    lines = gate(folder, status=1).out.strip().splitlines()
    assert lines[0] == f"Input at line 2, {TENTHS}: differs"
    assert lines[3].split() == ["output.total", "0.9999999999999999", "1.0"]
    assert lines[-1].startswith("Block:")
    assert "1 of 2 usable inputs" in lines[-1]


def test_inputs_that_miss_the_change_are_released_with_a_warning(folder):
    folder.write("inputs.jsonl", "[1, 2]\n[3]\n")
    result = gate(folder, "--after", "new.py")
    assert result.out.startswith("Release:")
    assert "the unrepaired program passes too" in result.err
    assert "ecorded" not in result.err


def test_a_repair_is_released_and_recorded_without_a_path_of_this_machine(folder, runtimes):
    folder.ledger("init")
    sides = ("--old", runtimes["python=3.9.23"] / "bin/python", "--new", "python=3.14")
    result = gate(folder, "--after", folder / "new.py", "--json", runtimes=sides)
    (event,) = folder.events("ledger.gate")
    assert f"event {event.seq}" in result.err
    assert "python=3.14 is python=3.14.8" in result.err
    assert (result.json["event"], result.json["warnings"]) == (event.seq, [])
    assert event.data["old"] == {"name": "python=3.9.23", "pins": None}
    assert (event.data["decision"], event.data["unrepaired_passes"]) == ("release", False)
    assert event.data["counts"]["same"] == 2
    with ledger.open(folder.folder) as log:
        blobs = {name: log.verify().blob(ref).decode() for name, ref in event.blobs.items()}
    assert json.loads(blobs["after"])["source"] == LOOP
    assert json.loads(blobs["observations"])[1]["unrepaired"][0]["stdout"] == '{"total": 1.0}\n'
    assert str(folder.folder.parent) not in json.dumps([event.data, blobs])
    assert folder.ledger("verify", "--json").json["ok"]


def test_a_study_without_its_key_gets_the_decision_and_no_event(folder, runtimes, monkeypatch):
    folder.ledger("init")
    monkeypatch.setenv("LEDGER_HOME", str(folder / "elsewhere"))
    old, new = (runtimes[name] / "bin/python" for name in PYTHONS[1::2])
    result = gate(folder, runtimes=("--old", old, "--new", new), status=1)
    assert "Nothing was recorded" in result.err
    assert folder.events("ledger.gate") == []


def test_inputs_on_which_the_old_program_fails_or_varies_are_set_aside(folder):
    folder.write("old.py", "import random\n" + READ + "print(eval(value))\n")
    expressions = ["1 / 0", "random.random()", "list(set('abcdefgh'))", "1"]
    folder.write("inputs.jsonl", "\n".join(map(json.dumps, expressions)))
    statuses = [case["status"] for case in gate(folder, "--json").json["inputs"]]
    assert statuses == ["old_fails", "not_deterministic", "not_deterministic", "same"]
    folder.write("inputs.jsonl", "\n".join(map(json.dumps, expressions[:2])))
    result = gate(folder, status=2)
    assert "ZeroDivisionError" in result.out
    assert "not deterministic" in result.out
    assert "no usable input" in result.err


def test_status_files_and_spacing_are_shown_and_control_characters_stay_text(folder):
    folder.write("old.py", "open('a.txt', 'w').write('x'); print('[red]\\x1b[2J'); print('b')")
    folder.write("new.py", "open('b.txt', 'w').write('x'); print('[red]'); print('b '); exit(3)")
    folder.write("inputs.jsonl", "null")
    out = gate(folder, "--after", "new.py", status=1).out
    assert [" ".join(line.split()) for line in out.strip().splitlines()[3:-2]] == [
        "exit exit status 0 exit status 3",
        r"output, line 1 [red]\x1b[2J [red]",
        r'output, line 2 "b\n" "b \n"',
        'file a.txt "x" (absent)',
        'file b.txt (absent) "x"',
    ]


def test_each_program_gets_its_own_modules_and_both_get_the_data_files(folder):
    for version, factor in ("v1", 2), ("v2", 3):
        # Named as a module of the standard library, which a warm worker could import instead.
        folder.write(f"{version}/main.py", "import colorsys\nprint(colorsys.RATE)\n")
        rate = "RATE = FACTOR * int(open('data/rate.txt').read())"
        folder.write(f"{version}/colorsys.py", f"from rules.tax import FACTOR\n{rate}\n")
        source = f"# coding: latin-1\nFACTOR = {factor} * len('é')\n"
        folder.write(f"{version}/rules/tax.py", source.encode("latin-1"))
    folder.write("data/rate.txt", "7")
    more = ("--after", "v2/main.py", "--file", "data", "--json")
    case = gate(folder, *more, before="v1/main.py", status=1).json["inputs"][0]
    assert case["old"] == {"exit": 0, "stdout": "14\n"}
    assert case["other"] == {"exit": 0, "stdout": "21\n"}


def test_a_virtual_environment_keeps_its_packages_and_may_start_processes(folder):
    venv.create(folder / "env", symlinks=True)
    (next((folder / "env").glob("lib/*/site-packages")) / "installed.py").write_text("N = 5")
    folder.write("old.py", "import installed, os\nprint(installed.N + os.system('exit 0'))")
    sides = ("--old", "env/bin/python", "--new", sys.executable)
    case = gate(folder, "--json", runtimes=sides, status=1).json["inputs"][0]
    assert case["old"]["stdout"] == "5\n"
    assert "No module named 'installed'" in case["other"]["stderr"]


@pytest.mark.parametrize(
    ("old", "new", "name", "source", "outputs"),
    [
        (
            "sqlite=3.40.0",
            "sqlite=3.53.4",
            "a.sql",
            "SELECT 0.1 * :input",
            ("0.3", "0.30000000000000004"),
        ),
        (
            "node=18",
            "node=24",
            "a.mjs",
            "import t from './t.mjs'; console.log(t)",
            ("undefined", "function"),
        ),
    ],
)
def test_sql_scripts_and_node_modules_are_gated_too(folder, old, new, name, source, outputs):
    folder.write(name, source)
    folder.write("t.mjs", "export default typeof Object.groupBy")
    folder.write("inputs.jsonl", "3")
    result = gate(folder, "--json", runtimes=("--old", old, "--new", new), before=name, status=1)
    (case,) = result.json["inputs"]
    assert (case["old"]["stdout"].strip(), case["other"]["stdout"].strip()) == outputs


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (("--old", "pyhton=3.9"), "did you mean 'python'"),
        (("--old", "python=latest"), "such as python=3.9.23"),
        (("--old", "python=2.7"), "Python 3.7 or later"),
        (("--new", "./nowhere"), "--new ./nowhere: there is no such executable"),
        (("--new", "node=24"), "old.py is a program for python"),
        (("--after", "neww.py"), "did you mean 'new.py'"),
        (("--file", "picture.png"), "picture.png is not UTF-8 text"),
    ],
)
def test_bad_usage_names_the_cause(folder, more, message):
    folder.write("picture.png", b"\x89PNG")
    assert message in gate(folder, *more, status=2).err


@pytest.mark.parametrize(
    ("old", "new", "alike"),
    [
        ('{"a": 1, "b": [2]}', '{"b":[2.0],"a":1}\n', True),
        ("true", "1", False),
        ('"1"', "1", False),
        ("NaN\n", "NaN\n", True),
        ("total\n", "total", False),
    ],
)
def test_outputs_are_compared_as_json_values_or_else_as_text(old, new, alike):
    found = differences(Observation(0, old), Observation(0, new, stderr="a warning"))
    assert found == ([] if alike else ["output"])


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        (
            "a.jsonl",
            '1.10\r\n\r\n"é\u2028"\r\n'.encode("utf-16"),
            {"line 1": "1.10", "line 3": '"é\u2028"'},
        ),
        ("a.jsonl", b"\xef\xbb\xbf[1]\n\xef\xbb\xbf[2]", {"line 1": "[1]", "line 2": "[2]"}),
        ("a.jsonl", b"[1, 2]\n", {"line 1": "[1, 2]"}),
        ("a.json", b"[1, [2]]\n", {"element 1": "1", "element 2": "[2]"}),
        ("a.jsonl", b'[\n {"a":\n  1},\n null\n]', {"line 2": '{"a": 1}', "line 4": "null"}),
    ],
)
def test_inputs_are_read_as_people_save_them(tmp_path, name, content, expected):
    inputs = read_inputs(Study(tmp_path).write(name, content), Progress())
    assert {input.place: input.text for input in inputs} == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\n{'a': 1}\n", r"line 2, column 2: not JSON \(Expecting property name"),
        ('1\n{"a": 1\n2\n[3]', "line 3, column 1: .*',' delimiter.*value that starts at line 2"),
        ('1\n{"a": 1\n2\n', "line 3, column 1: the JSON is cut off, in the value .* line 2"),
        ("1\n\n[NaN]\n", "line 3: NaN is not JSON"),
        ("1,\n2\n", "line 1, column 2: not JSON.*expected one JSON value on each line"),
        ("1\n2024-10-11\n", "line 2: more follows the value"),
        ("[]", "holds no input"),
        ("\n", "holds no input"),
    ],
)
def test_a_bad_input_is_refused_by_its_line(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        read_inputs(Study(tmp_path).write("a.json", content), Progress())


def test_a_solved_runtime_is_remembered_so_that_its_next_use_is_offline(tmp_path, monkeypatch):
    monkeypatch.setenv("LEDGER_HOME", str(tmp_path))
    pins = {"linux-64/python-3.10.4-h0_0.conda": "a" * 64, "noarch/tzdata-1-0.conda": "b" * 64}
    asked = []
    monkeypatch.setattr(install, "_solve", lambda request, _: asked.append(request) or pins)
    requests = "python=3.10", "python=3.10", "python=3.10.4", "python=3.9"
    names = [install.resolve(request, Progress())[0] for request in requests]
    assert names == ["python=3.10.4"] * 3 + ["python=3.9.23"]
    assert asked == ["python=3.10.*"]


def test_digits_beyond_a_floats_count(folder):
    folder.write("old.py", "print('12345678901234567.01')")
    folder.write("new.py", "print('12345678901234567.99')")
    assert "12345678901234567.99" in gate(folder, "--after", "new.py", status=1).out
