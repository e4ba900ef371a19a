"""The repair protocol on real runtimes, with a task small enough to work out in full."""

import pytest

from tests.repair_study import TASK, prepare
from tests.study import Study

pytestmark = pytest.mark.usefixtures("runtimes")

STALE = '"0 if NEW and n < 0 else abs(n)"'


def test_false_acceptance_and_rejection_are_as_worked_out_beforehand(study):
    prepare(study, {"size": TASK})
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    gates = {e.data["trial"]: e.data["condition"] for e in study.events("ledger.trial.started")}
    found = {
        gates[e.data["trial"]]["gate"]: e.data["metrics"]
        for e in study.events("ledger.trial.finished")
    }
    keys = "fa", "fr", "procedures", "correct", "stale_blocked"
    assert [found["T"][key] for key in keys] == [3 / 4, 0, 6, 2, False]
    assert [found["E"][key] for key in keys] == [1 / 4, 1 / 2, 6, 2, True]
    # Six procedures on the new runtime and the stale one on the old, on four inputs, each once.
    assert len(study.events("ledger.execution")) == 28
    replayed = study.ledger("replay", "pilot", "--json").json
    assert (replayed["executions"], replayed["divergences"]) == (28, [])


def test_replay_finds_an_execution_that_differs(study, tmp_path):
    outside = study.write("outside", "then")
    prepare(study, {"size": TASK.replace('"-n"', f'"open({str(outside)!r}).read()"')})
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    outside.write_text("now")
    found = study.ledger("replay", "pilot", "--json", status=1).json["divergences"]
    assert [(d["what"], "now" in d["replayed"]) for d in found] == [("observation", True)] * 4


FLAWS = {
    "random": ({STALE: "\"__import__('time').time_ns()\""}, "is not deterministic"),
    "broken": ({STALE: '"1 / 0"'}, "does not meet the requirement: exit status 1"),
    "silent": ({'"S"': '"E"'}, "which is class S"),
    "loud": ({STALE: '"1 / 0 if NEW and n < 0 else abs(n)"'}, "which is class E"),
    "unaffected": ({STALE: '"max(n, -n)"'}, "which is class C"),
    "beyond-repair": ({'"abs(n)",': "", '"0 if n == -1 else abs(n)",': ""}, "which is class B"),
    "blunt-edge": ({"n = -1 }": "n = 1 }"}, "passes the edge input"),
    "false-control": ({'"S"': '"C"', "n = -5": "n = 5"}, "fails a visible input"),
    "all-correct": ({'"S"': '"C"', "{ n = -5 }, { n = 20 }": "{ n = 0 }"}, "needs a wrong one"),
}


@pytest.fixture(scope="module")
def problems(tmp_path_factory, runtimes):
    tasks = {"sound": TASK}
    for name, (edits, _) in FLAWS.items():
        tasks[name] = TASK
        for old, new in edits.items():
            assert old in TASK
            tasks[name] = tasks[name].replace(old, new)
    study = prepare(Study.create(tmp_path_factory.mktemp("flaws") / "study"), tasks)
    return study.ledger("check", "design.toml", "--json", status=1).json["problems"]


@pytest.mark.parametrize("name", FLAWS)
def test_each_task_check_finds_its_flaw(problems, name):
    assert any(p.startswith(f"tasks/{name}.toml: ") and FLAWS[name][1] in p for p in problems)


def test_a_sound_task_is_not_blamed(problems):
    assert {p.partition(":")[0] for p in problems} == {f"tasks/{name}.toml" for name in FLAWS}
