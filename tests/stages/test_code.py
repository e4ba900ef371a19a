"""Which of a user's modules a freeze takes, shown by running without the working files."""

import pytest

RUN = "\ndef run(item, condition, trial):\n    return {'score': GAIN}\n"
GAIN = "GAIN = 3"
LAYOUTS = {
    "chain and cycle": {"trial.py": "from a import GAIN", "a.py": "from b import *"}
    | {"b.py": f"import a\n{GAIN}"},
    "names like ours": {"trial.py": "import api\nfrom stages.x import GAIN"}
    | {"api.py": "", "stages/x.py": GAIN},
    "relative": {"p/q/trial.py": "from . import a\nfrom ..b import GAIN", "p/b.py": GAIN}
    | {"p/__init__.py": "", "p/q/__init__.py": "", "p/q/a.py": ""},
    "star": {"trial.py": "from p import *\nGAIN = a.GAIN", "p/a.py": GAIN}
    | {"p/__init__.py": "__all__ = ['a']"},
    "by name": {"trial.py": "import importlib\nGAIN = importlib.import_module('p').a.GAIN"}
    | {"p/__init__.py": "from importlib import import_module\nimport_module('.a', __name__)"}
    | {"p/a.py": GAIN},
    "above the design": {"../lib/trial.py": "from a import GAIN", "../lib/a.py": GAIN},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_freeze_takes_just_the_modules_that_are_imported(study, layout):
    files = LAYOUTS[layout]
    entry = next(iter(files))
    study.write("unused.py", "")
    study.write("items.csv", "id,topic\na,t\n")
    study.edit("design.toml", "trial.py", entry)
    for name, text in files.items():
        study.write(name, text + RUN * (name == entry))
    taken = study.ledger("freeze", "design.toml", "--json").json["files"]
    assert taken == sorted([*files, "items.csv", "plan.md"])
    for name in files:
        (study / name).unlink()
    study.ledger("run", "pilot")
    assert [e.data["metrics"] for e in study.events("ledger.trial.finished")] == [{"score": 3}] * 2


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("trial.py", "\ndef run(:", "trial.py, line 2: "),
        ("trial.py", "def run(*a): pass\nreturn 1", "trial.py, line 2: 'return' outside"),
        ("trial.py", "import broken" + RUN, "broken.py, line 1: "),
        ("trial.py", RUN.encode("utf-16"), "trial.py, line 1: "),
        ("trial.py", "run = " + "-" * 20_000 + "1", "trial.py, line 1: it is nested too deeply"),
        ("trial.py", "class A:\n    def run(self): pass", "does not define 'run' at its top"),
        ("trial.v2.py", RUN, "protocol.function: Python cannot import trial.v2.py"),
    ],
    ids=["syntax", "return", "helper", "utf-16", "deep", "method", "dotted"],
)
def test_code_that_could_never_run_is_not_frozen(study, name, text, message):
    study.write("broken.py", "print 1")
    study.write(name, text)
    study.edit("design.toml", "trial.py", name)
    assert message in study.ledger("freeze", "design.toml", status=2).err
    assert len(study.events()) == 1


def test_check_imports_the_function_and_freeze_does_not(study):
    study.write("trial.py", "raise ValueError('on import')" + RUN)
    assert "on import" in study.ledger("check", "design.toml", status=2).err
    study.ledger("freeze", "design.toml")
