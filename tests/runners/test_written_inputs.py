"""Gates on model-written inputs, against a scripted server, with counts worked out beforehand."""

import json
import shutil

import pytest

from tests.model_server import Raw, openai_reply
from tests.repair_study import TASK, prepare
from tests.study import MIGRATION, Study

pytestmark = pytest.mark.usefixtures("runtimes")

GATES = ["T", "W1", "W2", "W3", "G1", "G2", "G3", "S", "Sraw", "ES"]


def offer(*entries):
    return json.dumps({"inputs": [{"input": i, "binding": binding} for i, binding in entries]})


@pytest.fixture
def writing(study, server):
    prepare(study, {"size": TASK})
    shutil.copytree(MIGRATION / "prompts", study / "prompts")
    study.edit("design.toml", '["T", "E"]', json.dumps(GATES))
    study.write(
        "design.toml",
        (study / "design.toml").read_text()
        + 'writer = "prompts/writer.j2"\nself_tests = "prompts/self-tests.j2"\n'
        + f'[models.m]\napi = "openai"\nname = "scripted"\nbase_url = "{server.url}"\n',
    )
    return study


def run(study):
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    return {table["name"]: table["rows"] for table in study.analysis()["tables"]}


def test_each_gate_uses_its_own_share_of_one_reply(writing, server):
    # T releases three of the four wrong procedures. 20 stops min(…), and -1 stops the other two,
    # along with one of the two correct ones. -3 stops the same two and no correct one.
    blind = offer(({"n": 20}, False), ({"n": 2}, True), ({"n": -1}, True))
    own = offer(({"n": -3}, False), ({"n": 11}, True))
    server.script = lambda seen: own if "You will repair" in seen.prompt else blind
    assert writing.ledger("check", "design.toml", "--json").json["calls"] == 2
    tables = run(writing)
    assert len(server.seen) == 2
    assert {row[1]: (row[3], row[4], row[6]) for row in tables["written_gates"]} == {
        # FA, FR, inputs added
        "W1": (0.5, 0, 1),
        "W2": (0, 0.5, 2),
        "W3": (0, 0.5, 2),
        "G1": (0.75, 0, 0),
        "G2": (0.25, 0.5, 1),
        "G3": (0.25, 0.5, 1),
        "S": (0.5, 0, 1),
        "Sraw": (0, 0, 2),
        "ES": (0, 0.5, 2),
    }
    assert [row[1:7] for row in tables["written"]] == [
        # tasks covered, written, valid, binding, equal to a hidden input
        ["blind writer", 1, 3, 2, 1, 1],
        ["self-tests", 1, 2, 2, 1, 0],
    ]
    server.stop()
    writing.ledger("replay", "pilot")
    writing.ledger("reveal", "pilot")
    assert "written by m" in writing.ledger("report", "pilot").out


def test_no_role_sees_what_it_must_not(writing, server):
    for old, new in {
        "import json, sys": "import json, sys  # IN-TEMPLATE",
        '"-n",': '"-n", "len(\'IN-FRAGMENT\')",',
        "n = -1 }": "n = -1, mark = 'IN-EDGE' }",
        "n = 20 }": "n = 20, mark = 'IN-HIDDEN' }",
    }.items():
        writing.edit("tasks/size.toml", old, new)
    run(writing)
    marks = "IN-TEMPLATE", "IN-FRAGMENT", "IN-EDGE", "IN-HIDDEN"
    found = {
        "You will repair" in seen.prompt: [m for m in marks if m in json.dumps(seen.body)]
        for seen in server.seen
    }
    assert found == {False: [], True: ["IN-TEMPLATE", "IN-FRAGMENT"]}


@pytest.mark.parametrize("name", ["template", "menus", "stale", "hidden", "task"])
def test_the_writers_prompt_cannot_reach_past_its_view(writing, name):
    writing.write("prompts/writer.j2", f"{{{{ {name} }}}}")
    assert f"'{name}' is undefined" in writing.ledger("freeze", "design.toml", status=2).err


@pytest.mark.parametrize(
    ("reply", "rejected", "dropped"),
    [
        ("Here you are", "not JSON", []),
        ('{"inputs": [{"input": {"n": NaN}, "binding": true}]}', "not JSON", []),
        ('{"inputs": [{"input": {"n": 7}}]}', "not in the layout asked for", []),
        (openai_reply(offer(({"n": 7}, True)), "length"), "truncated", []),
        (
            offer(({"n": "7"}, True), ({"m": 7}, True), ({"n": 13}, True), ({"n": 7}, True)),
            None,
            ["other keys or types"] * 2 + ["fails on the old runtime", "more than were asked for"],
        ),
        (offer(({"n": 2.0}, True), ({"n": 14}, True)), None, ["duplicate", "not deterministic"]),
    ],
)
def test_a_bad_reply_or_input_is_recorded_and_adds_nothing(
    writing, server, reply, rejected, dropped
):
    odd = "assert n != 13\nif n == 14: n = __import__('time').time_ns()\nprint("
    writing.edit("tasks/size.toml", "print(", odd)
    writing.edit("design.toml", json.dumps(GATES), '["W3"]')
    server.script = lambda seen: reply
    assert run(writing)["written_gates"] == [["m", "W3", 1, 0.75, 0, 0, 0]]
    (event,) = writing.events("ledger.inputs")
    assert event.data["rejected"] == rejected
    assert [found.get("dropped") for found in event.data["screened"]] == dropped


def test_the_second_prompt_needs_no_marks_and_allows_no_guard(writing, server):
    writing.edit("design.toml", 'writer.j2"', 'writer-v2.j2"\nmarks = false')
    assert "need the writer's marks" in writing.ledger("freeze", "design.toml", status=2).err
    writing.edit("design.toml", json.dumps(GATES), '["W1"]')
    server.script = lambda seen: '{"inputs": [{"input": {"n": 20}}]}'
    assert run(writing)["written_gates"][0][3] == 0.5
    assert "binding" not in json.dumps(server.seen[0].body)


def test_a_call_that_gets_no_reply_fails_only_the_trials_that_need_it(writing, server):
    server.script = lambda seen: Raw(400) if "You will repair" in seen.prompt else offer()
    writing.ledger("freeze", "design.toml")
    writing.ledger("run", "pilot", "--keep-going")
    assert writing.analysis()["trials"]["causes"] == {"model": 3}


def test_the_shipped_design_makes_a_prompt_for_every_task(tmp_path):
    study = Study(shutil.copytree(MIGRATION, tmp_path / "study"))
    study.ledger("init")
    frozen = study.ledger("freeze", "base-inputs.toml", "--json").json
    assert frozen["trials"] == 11 * frozen["items"]
    assert "prompts/task.j2" in frozen["files"]
