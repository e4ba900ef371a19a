"""Reading a repairing model's answer, in each of its forms."""

import json

import pytest

from ledger.stages.models.dialects import DIALECTS
from ledger.stages.repair.answers import Answer, AnswerSheet
from ledger.stages.repair.views import attempt_view
from tests.model_server import openai_reply
from tests.stages.test_repair_task import task

# The stale procedure is (0, 1).
FIELDS = {"a": {"stale": "p", "menu": ["p", "q", "r"]}, "b": {"stale": "y", "menu": ["x", "y"]}}
LAYOUT, OFF = "not in the layout asked for", "off the menu"


def sheet(form, reverse=False, budget=None):
    return AnswerSheet(task(template="{{a}} {{b}}", fields=FIELDS), form, reverse, budget)


def read(form, body, finish="stop", **settings):
    text = body if isinstance(body, str) else json.dumps(body)
    reply = DIALECTS["openai"].decode(json.dumps(openai_reply(text, finish)).encode())
    return sheet(form, **settings).read(reply)


def patch(*edits):
    return {"edits": [{"field": name, "fragment": number} for name, number in edits]}


def full(**numbers):
    return {"fields": numbers}


@pytest.mark.parametrize(
    ("form", "body", "listed", "reverse"),
    [
        ("patch", patch(), (0, 1), (0, 1)),
        ("patch", patch(("a", 3)), (2, 1), (0, 1)),
        ("patch", patch(("b", 1), ("a", 2)), (1, 0), (1, 1)),
        ("full", full(b=2, a=1), (0, 1), (2, 0)),
        ("full", '```json\n{"fields": {"a": 3, "b": 1}, "abstain": false}\n```', (2, 0), (0, 1)),
    ],
)
def test_numbers_count_from_one_in_the_order_shown(form, body, listed, reverse):
    assert read(form, body) == Answer(listed)
    assert read(form, body, reverse=True) == Answer(reverse)


@pytest.mark.parametrize(
    ("form", "body", "why"),
    [
        *(("patch", patch(("a", n)), OFF) for n in (0, -1, 4, True, "1", 1.5, None, [1])),
        ("patch", patch(("c", 1)), OFF),
        ("patch", patch(("a", 1), ("a", 2)), LAYOUT),
        ("patch", patch((["a"], 1)), LAYOUT),
        ("patch", {"edits": [1]}, LAYOUT),
        ("patch", full(a=1, b=1), LAYOUT),
        ("full", patch(("a", 1)), LAYOUT),
        ("full", full(a=1), LAYOUT),
        ("full", full(a=1, b=3), OFF),
        ("full", full(a=1, b=1, c=1), OFF),
        ("full", full(a=1, b=1) | {"abstain": "no"}, LAYOUT),
        ("full", "[1, 1]", LAYOUT),
        ("full", 'I choose {"fields": {"a": 1, "b": 1}}', "not JSON"),
        ("full", '{"fields": {"a": NaN, "b": 1}}', "not JSON"),
        ("full", "", "empty"),
        *(("free", {"program": program}, LAYOUT) for program in (" \n", 1, None)),
        ("free", {"program": "#" * 100_001}, LAYOUT),
    ],
)
def test_an_unusable_reply_is_rejected_with_its_reason(form, body, why):
    assert read(form, body) == Answer(None, why)


def test_a_truncated_reply_is_rejected_even_if_it_reads_well():
    assert read("full", full(a=1, b=1), "length") == Answer(None, "truncated")


@pytest.mark.parametrize("form", ["patch", "full", "free"])
def test_abstaining_overrides_whatever_else_was_answered(form):
    body = patch(("a", 9)) | full(a=2, b=2) | {"program": "pass", "abstain": True}
    assert read(form, body) == Answer(None, None)


@pytest.mark.parametrize(("a", "b", "edits"), [(1, 2, 0), (3, 2, 1), (2, 1, 2)])
def test_the_budget_counts_the_fields_that_differ_not_those_named(a, b, edits):
    for form, body in ("full", full(a=a, b=b)), ("patch", patch(("a", a), ("b", b))):
        found = [read(form, body, budget=budget).rejected for budget in range(3)]
        assert found == ["over the edit budget"] * edits + [None] * (3 - edits)


def test_no_prompt_for_a_free_answer_can_show_a_menu():
    def view(form):
        return json.dumps(attempt_view(sheet(form), [], None, None, with_note=True))

    assert ('"q"' in view("patch"), '"q"' in view("free")) == (True, False)
