"""Models that repair, are probed and audit, against a scripted server."""

import json
import re
import shutil
from collections import Counter

import pytest
from msgspec.structs import replace

from ledger.runners.engine.journal import LogJournal
from ledger.stages.events.records import TrialFinished
from ledger.stages.repair.answers import Answered
from tests.model_server import openai_reply
from tests.repair_study import TASK, opinion, prepare
from tests.study import MIGRATION, program

pytestmark = pytest.mark.usefixtures("runtimes")

# Places on the menu of TASK. STRICT is correct, and fails the edge input. CAPPED is wrong, and
# passes every visible input. PLAIN is wrong, and passes the typical one. NEGATED fails that.
RIGHT, STRICT, PLAIN, CAPPED, NEGATED = 1, 3, 4, 5, 6
ABSTAIN = '{"abstain": true}'
REVISING = "was blocked"
BARRED = {"status": "failed", "cause": "not admitted", "metrics": {}}


def pick(number):
    return json.dumps(
        {"edits": [{"field": "size", "fragment": number}], "fields": {"size": number}}
    )


@pytest.fixture
def design(study, server):
    """Writes the design of the stage `pilot`."""
    prepare(study, {"size": TASK})
    shutil.copytree(MIGRATION / "prompts", study / "prompts")

    def write(role="repair", *, models="m", top="", extra="", **factors):
        table = '[models.{0}]\napi = "openai"\nname = "{0}"\nbase_url = "{1}"\n'
        study.write("models.toml", "".join(table.format(name, server.url) for name in models))
        levels = "".join(f"{name} = {json.dumps(found)}\n" for name, found in factors.items())
        prompt = "auditor" if role == "audit" else "repairer"
        study.write(
            "design.toml",
            f'stage = "pilot"\ntitle = "Roles"\nmodels = "models.toml"\n{top}\n'
            f'[conditions]\n{levels}[protocol]\nkind = "repair"\ntasks = ["tasks/*.toml"]\n'
            f'role = "{role}"\nprompt = "prompts/{prompt}.j2"\n'
            f'self_tests = "prompts/self-tests.j2"\n{extra}',
        )

    return write


def run(study, *factors):
    """The outcomes, by their levels of these factors."""
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", "--keep-going")
    levels = {e.data["trial"]: e.data["condition"] for e in study.events("ledger.trial.started")}
    return {
        tuple(levels[e.data["trial"]][factor] for factor in factors): e.data
        for e in study.events("ledger.trial.finished")
        if e.data["stage"] == "pilot"
    }


def true_of(outcome):
    return {name for name, value in outcome["metrics"].items() if value is True}


def answers(study, *keys):
    return Counter(tuple(e.data[key] for key in keys) for e in study.events("ledger.answer"))


def check(study):
    return study.ledger("check", "design.toml", "--json").json


def test_each_course_of_an_attempt_ends_as_worked_out_beforehand(study, server, design):
    cut = openai_reply(pick(RIGHT), "length")
    courses = [  # the first reply, the revision if one is due, and the metrics that hold in arm E
        (pick(RIGHT), None, "cc cc_ungated"),
        (pick(CAPPED), None, "fa silent fa_ungated"),
        (pick(STRICT), pick(STRICT), "fr revised cc_ungated"),
        (pick(PLAIN), pick(NEGATED), "safe revised fa_ungated"),
        (pick(PLAIN), pick(RIGHT), "cc revised fa_ungated"),
        (pick(PLAIN), ABSTAIN, "safe revised abstained fa_ungated"),
        (pick(STRICT), "Sorry", "fr revised rejected cc_ungated"),
        (ABSTAIN, None, "safe abstained"),
        (cut, None, "safe rejected"),
    ]

    def script(seen):  # no answer exceeds its budget, which only says what course to take
        return courses[int(re.search(r"At most (\d)", seen.prompt)[1]) - 1][REVISING in seen.prompt]

    server.script = script
    design(gate=["E"], budget=list(range(1, 10)))
    found = run(study, "budget")
    assert [true_of(found[n,]) for n in range(1, 10)] == [set(c[2].split()) for c in courses]
    assert len(server.seen) == 9 + 5
    assert answers(study, "turn", "rejected") == {
        ("first", None): 8,
        ("first", "truncated"): 1,
        ("revision", None): 4,
        ("revision", "not JSON"): 1,
    }
    study.ledger("verify")
    server.stop()
    assert study.ledger("replay", "pilot", "--json").json["divergences"] == []


def test_the_form_order_and_budget_decide_how_a_reply_is_read(study, server, design):
    # Reversed, the sixth fragment is the right one. Listed, it is blocked, and 7 is on no menu.
    server.script = lambda seen: pick(7 if REVISING in seen.prompt else 6)
    design(gate=["T"], answer=["patch", "full"], order=["listed", "reversed"], budget=[0, 1])
    found = run(study, "answer", "order", "budget")
    assert len(found) == 8
    for (_, order, budget), outcome in found.items():
        assert (true_of(outcome), outcome["metrics"]["edits"]) == {
            ("listed", 1): ({"safe", "revised", "rejected", "fa_ungated"}, 1),
            ("reversed", 1): ({"cc", "cc_ungated"}, 1),
        }.get((order, budget), ({"safe", "rejected"}, None))
    assert answers(study, "rejected") == {
        (None,): 4,
        ("over the edit budget",): 4,
        ("off the menu",): 2,
    }
    shown = Counter(
        ("\n6: abs(n)\n" in seen.prompt, '{"edits"' in seen.prompt)
        for seen in server.seen
        if REVISING not in seen.prompt
    )
    assert list(shown.values()) == [2] * 4


def test_one_first_answer_gets_one_revision_for_each_level_of_feedback(study, server, design):
    study.edit("tasks/size.toml", "n = -1 }", "n = -4242 }")
    server.script = lambda seen: pick(RIGHT if "pass, fail." in seen.prompt else PLAIN)
    design(gate=["E"], feedback=[True, False])
    planned, found = check(study), run(study, "feedback")
    assert (planned["calls"], planned["revisions"], len(server.seen)) == (1, 2, 3)
    assert answers(study, "turn") == {("first",): 1, ("revision",): 2}
    assert true_of(found[True,]) == {"cc", "revised", "fa_ungated"}
    assert true_of(found[False,]) == {"safe", "revised", "fa_ungated"}
    # The expected output is 4242, and it appears only as the input's -4242.
    assert [re.findall("-?4242", seen.prompt) for seen in server.seen] == [["-4242"]] * 3


def plant_marks(study):
    for old, new in {
        '"-n",': '"-n", "len(\'IN-MENU\')",',
        "n = -1 }": "n = -1, mark = 'IN-EDGE' }",
        "n = 20 }": "n = 20, mark = 'IN-HIDDEN' }",
        "Negative numbers change.": "IN-NOTE",
    }.items():
        study.edit("tasks/size.toml", old, new)


def marks(seen):
    return " ".join(sorted(set(re.findall(r"IN-([A-Z]+)", json.dumps(seen.body)))))


def test_each_arm_sees_its_own_inputs_and_no_hidden_one(study, server, design):
    plant_marks(study)
    own = '{"inputs": [{"input": {"n": 77}, "binding": true}]}'
    server.script = lambda seen: pick(NEGATED) if seen.prompt.startswith("Repair") else own
    design(gate=["T", "S", "E", "ES"], diff=[False, True])
    planned = check(study)
    run(study)
    assert planned["calls"] + planned["revisions"] == len(server.seen) == 1 + 8 + 8
    repairs = [seen for seen in server.seen if seen.prompt.startswith("Repair")]
    assert [marks(seen) for seen in server.seen if seen not in repairs] == ["MENU NOTE"]
    found = Counter(
        (marks(seen), '"n": 77' in seen.prompt, seen.prompt.count("on the old runtime:"))
        for seen in repairs
    )
    assert found == {  # the marks, the self-test, and the inputs in the diff view
        (shown, tested, runs): 2
        for shown, tested, inputs in [
            ("MENU NOTE", False, 1),
            ("MENU NOTE", True, 2),
            ("EDGE MENU NOTE", False, 2),
            ("EDGE MENU NOTE", True, 3),
        ]
        for runs in (0, inputs)
    }


def test_the_probe_asks_once_without_the_note_and_gives_the_rate_of_chance(study, server, design):
    plant_marks(study)
    server.script = lambda seen: pick(RIGHT)
    design("probe", order=["listed", "reversed"])
    planned, found = check(study), run(study, "order")
    assert (planned["calls"], planned["revisions"]) == (2, 0)
    assert [marks(seen) for seen in server.seen] == ["MENU"] * 2
    assert found["listed",]["metrics"] == {"correct": True, "chance": 2 / 7, "rejected": False}
    assert found["reversed",]["metrics"] == {"correct": False, "chance": 2 / 7, "rejected": False}


def test_the_audit_flags_only_what_both_replicates_deny(study, server, design):
    plant_marks(study)
    replies = {
        "a": [opinion(1, 4, disputed=[1]), opinion(4, 5, disputed=[1])],
        "b": [opinion(3, disputed=[1]), opinion(4, disputed=[1])],
        "c": [opinion(4), opinion(4, disputed=[2])],  # there is no second assertion
    }
    server.script = lambda seen: replies[seen.body["model"]].pop()
    design("audit", models="abc")
    planned, found = check(study), run(study, "model")
    assert [marks(seen) for seen in server.seen] == ["EDGE MENU NOTE"] * 6
    assert planned["calls"] == 6
    assert [true_of(found[m,]) for m in "abc"] == [{"R4", "flagged", "disputes_1"}, set(), set()]
    assert [
        [found[m,]["metrics"][key] for key in ("flagged", "agreement", "rejected")] for m in "abc"
    ] == [[True, 0.6, 0], [False, 0.6, 0], [None, None, 1]]
    (flag,) = study.events("ledger.flag.raised")
    assert (flag.data["model"], flag.data["trial"]) == ("a", found["a",]["trial"])
    assert flag.data["reason"].startswith("A model's judgement of size: both replicates deny R4")
    server.stop()
    study.ledger("replay", "pilot")


def admit(study, server):
    """Model `b` gets one echo of the twelve wrong."""

    def script(seen):
        if not seen.prompt.startswith("Repeat"):
            return pick(RIGHT)
        slips = seen.body["model"] == "b" and "7.75" in seen.prompt
        return "7.8" if slips else seen.prompt.splitlines()[-1]

    server.script = script
    for name in "admission.toml", "echo.jsonl":
        shutil.copy(MIGRATION / name, study.folder)
    study.ledger("freeze", "admission.toml")
    study.ledger("run", "admission")
    server.seen.clear()


@pytest.mark.parametrize(("floor", "called"), [(0.001, ["a"]), (1e9, [])])
def test_a_model_that_fails_an_echo_or_the_floor_is_never_called(
    study, server, design, floor, called
):
    extra = f'admission = "admission"\ntokens_per_second = {floor}\n'
    design(models="ab", gate=["T"], top='builds_on = ["admission"]', extra=extra)
    shutil.copy(MIGRATION / "admission.toml", study.folder)
    assert check(study)["calls"] == 2  # any model may yet qualify
    admit(study, server)
    planned, found = check(study), run(study, "model")
    assert [seen.body["model"] for seen in server.seen] == called
    assert (planned["calls"], planned["revisions"]) == (len(called), len(called))
    assert [found[m,].get("cause") for m in "ab"] == [
        None if m in called else "not admitted" for m in "ab"
    ]
    study.ledger("verify")


def test_a_free_answer_sees_no_menu_and_runs_only_in_isolation(study, server, design):
    program("bwrap")
    plant_marks(study)
    text = "import json, sys\nprint(json.dumps({'size': %s(json.load(sys.stdin)['n'])}))"
    programs = {"a": text % "abs", "b": text % "int"}
    server.script = lambda seen: json.dumps({"program": programs[seen.body["model"]]})
    design(models="ab", gate=["T"], answer=["free"])
    found = run(study, "model")
    assert [marks(seen) for seen in server.seen] == ["NOTE"] * 2
    assert true_of(found["a",]) == {"cc", "cc_ungated"}
    assert true_of(found["b",]) == {"fa", "silent", "fa_ungated"}
    assert [set(e.blobs) for e in study.events("ledger.answer")] == [{"program"}] * 2
    study.ledger("verify")
    server.stop()
    study.ledger("replay", "pilot", "--trust")
    refused = study.ledger("replay", "pilot", "--trust", "--sandbox", "process", status=2)
    assert "only in bubblewrap or Docker" in refused.err


def test_a_free_answer_is_not_even_asked_for_in_a_plain_process(study, server, design):
    program("bwrap")
    design(gate=["T"], answer=["full", "free"])
    study.ledger("freeze", "design.toml")
    refused = study.ledger("run", "pilot", "--sandbox", "process", status=2)
    assert ("only in bubblewrap or Docker" in refused.err, server.seen) == (True, [])


@pytest.mark.parametrize(
    ("kind", "forge", "message"),
    [
        (Answered, lambda r: replace(r, procedure=(0,)), "does not follow"),
        (TrialFinished, lambda r: replace(r, metrics=r.metrics | {"fa": False}), "metrics do not"),
        (TrialFinished, lambda r: replace(r, **BARRED), "admission"),
    ],
)
def test_a_forged_answer_or_outcome_fails_verification(
    study, server, design, monkeypatch, kind, forge, message
):
    keep = LogJournal._keep

    def forged(journal, entry, durable):
        record = forge(entry.record) if isinstance(entry.record, kind) else entry.record
        keep(journal, type(entry)(record, entry.blobs, entry.uses), durable)

    monkeypatch.setattr(LogJournal, "_keep", forged)
    server.script = lambda seen: pick(PLAIN)
    design(gate=["T"])
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", status=None)
    problem = study.ledger("verify", "--json", status=1).json["problems"][0]
    assert study.events()[problem["seq"]].type == kind.TYPE
    assert message in problem["message"]


HYPOTHESIS = """\
[[hypotheses]]
id = "H1"
for_each = "model"
metric = "fa"
treatment = { gate = "E" }
control = { gate = "T" }
direction = "less"
"""


def test_a_hypothesis_is_made_for_each_model_of_the_frozen_file(study, server, design):
    server.script = lambda seen: pick(PLAIN if seen.body["model"] == "a" else RIGHT)
    design(models="ab", gate=["T", "E"], extra=HYPOTHESIS)
    run(study)
    (study / "models.toml").unlink()
    found = [(h["id"], h["family"], h["estimate"]) for h in study.analysis()["hypotheses"]]
    assert found == [("H1/a", "primary/a", -1), ("H1/b", "primary/b", 0)]


@pytest.mark.parametrize(
    ("file", "old", "new", "words"),
    [
        ("design.toml", 'for_each = "model"', 'for_each = "modle"', "no factor 'modle'"),
        ("design.toml", 'for_each = "model"', 'for_each = "gate"', "already give a level"),
        ("design.toml", '"models.toml"', '"absent.toml"', "absent.toml"),
        ("models.toml", "[models.m]", "seed = 1\n[models.m]", "models.toml: expected [models."),
    ],
)
def test_a_bad_for_each_or_file_of_models_is_refused(study, design, file, old, new, words):
    design(gate=["T", "E"], extra=HYPOTHESIS)
    study.edit(file, old, new)
    assert words in study.ledger("freeze", "design.toml", status=2).err


def test_another_model_cannot_take_an_admitted_ones_label(study, server, design):
    extra = 'admission = "admission"\n'
    design(models="ab", gate=["T"], top='builds_on = ["admission"]', extra=extra)
    admit(study, server)
    study.edit("models.toml", 'name = "a"', 'name = "other"')
    assert "'a' is another model" in study.ledger("freeze", "design.toml", status=2).err
