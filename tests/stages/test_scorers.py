"""From a reply to its score."""

import json

import pytest

from ledger.stages.components import FORMAT_1
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.prompt import scoring
from ledger.stages.prompt.protocol import PromptProtocol
from tests.model_server import openai_reply

RIGHT, WRONG, NO_ANSWER = (1, True), (0, True), (0, False)


def reply(*arguments, **message):
    return DIALECTS["openai"].decode(json.dumps(openai_reply(*arguments, **message)).encode())


def protocol(scorer, **settings):
    return PromptProtocol(kind="prompt", template="p.j2", scorer=scorer, **settings)


@pytest.mark.parametrize(
    ("scorer", "settings", "text", "target", "expected"),
    [
        ("exact", {}, " Paris\n", "Paris", RIGHT),
        ("exact", {}, "paris", "Paris", WRONG),
        ("exact", {}, "Paris.", "Paris", WRONG),
        ("exact", {}, "7", "007", WRONG),
        ("exact", {}, "TRUE", True, RIGHT),
        ("exact", {}, "Roma", ["Rome", "Roma"], RIGHT),
        ("exact", {}, "", "Paris", NO_ANSWER),
        ("exact", {"ignore_case": True}, "STRASSE", "Straße", RIGHT),
        ("exact", {"extract": r"A: (\w+)"}, "A: no. A: yes", "yes", RIGHT),
        ("exact", {"extract": r"\d+"}, "1 or 2", 2, RIGHT),
        ("exact", {"extract": r"A: (\w+)"}, "yes", "yes", NO_ANSWER),
        ("contains", {}, "It is Paris.", "Paris", RIGHT),
        ("contains", {}, "It is paris.", "Paris", WRONG),
        ("regex", {}, "a colour", "colou?r$", RIGHT),
        ("regex", {}, "COLOR", "colou?r", WRONG),
        ("regex", {"ignore_case": True}, "COLOR", "colou?r", RIGHT),
        ("numeric", {}, "3 + 4 = 7.", 7, RIGHT),
        ("numeric", {}, "7, or rather 8", 7, WRONG),
        ("numeric", {}, "$1,234.50", "1234.5", RIGHT),
        ("numeric", {}, "\N{MINUS SIGN}5", -5, RIGHT),
        ("numeric", {}, "-5", 5, WRONG),
        ("numeric", {}, "pages 3-4", 4, RIGHT),
        ("numeric", {}, "1e3", 1000, RIGHT),
        ("numeric", {}, "about .5", 0.5, RIGHT),
        ("numeric", {}, "seven", 7, NO_ANSWER),
        ("numeric", {"tolerance": 0.1}, "1.1", 1, RIGHT),
        ("numeric", {"tolerance": 0.1}, "1.11", 1, WRONG),
        ("choice", {}, "**b**", "B", RIGHT),
        ("choice", {}, "B) Paris", "B", RIGHT),
        ("choice", {}, "A good guess. The answer is C.", "A", WRONG),
        ("choice", {}, "Answer: A. No, the answer is (D)", "D", RIGHT),
        ("choice", {}, r"So \boxed{C}", "C", RIGHT),
        ("choice", {}, "I pick (B) here", "B", RIGHT),
        ("choice", {}, "Either (A) or (B)", "A", NO_ANSWER),
        ("choice", {}, "A cat sat", "A", NO_ANSWER),
        ("choice", {}, "Answer: I don't know", "I", NO_ANSWER),
    ],
)
def test_a_reply_gets_its_score(scorer, settings, text, target, expected):
    metrics = scoring.scored(
        protocol(scorer, **settings), FORMAT_1, {"target": target}, reply(text)
    )
    assert (metrics["score"], metrics["answered"]) == expected


@pytest.mark.parametrize(
    ("scorer", "fields", "message"),
    [
        ("exact", {"answer": "x"}, "no column 'target'"),
        ("contains", {"target": ""}, "is empty"),
        ("regex", {"target": "("}, "not a regular expression"),
        ("numeric", {"target": "1,5"}, "not a number"),
        ("choice", {"target": "AB"}, "not one letter"),
    ],
)
def test_an_unusable_target_is_refused(scorer, fields, message):
    with pytest.raises(ValueError, match=message):
        protocol(scorer).targets(fields, FORMAT_1)


def test_tool_calls_are_scored_as_sorted_json():
    call = {"id": "c", "function": {"name": "add", "arguments": '{"b":2,"a":1}'}}
    answer = scoring.answer_of(reply(None, tool_calls=[call]))
    assert answer == '[{"arguments": {"a": 1, "b": 2}, "name": "add"}]'


def test_a_judge_may_fence_its_json():
    assert scoring.judged(reply("x"), reply('```json\n{"score": 0.25}\n```'))["score"] == 0.25


@pytest.mark.parametrize(
    "text", ["1", "", '{"score": 7}', '{"score": "1"}', '{"score": true}', '{"score": NaN}']
)
def test_a_judges_score_is_never_guessed(text):
    with pytest.raises(ValueError, match="no score"):
        scoring.judged(reply("x"), reply(text))
