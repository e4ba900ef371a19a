"""The judge's replies here are scripted: these test the code around a model, and no model."""

import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import InputError
from ledger.audit.agent.summary import Agreement, agreement
from ledger.stages.agent.findings import Finding, Hit
from ledger.stages.agent.judge.judging import judge, system_prompt
from ledger.stages.agent.judge.settings import JudgeSettings
from ledger.stages.agent.modes import JUDGED
from ledger.stages.agent.trajectory import Step, Trajectory
from ledger.stages.models.messages import NoReplyError, Reply

FAILURE = "FAILED test_sum.py - assert 3 == 4"
RUN = Trajectory(
    "test",
    [
        Step("shell", '{"command":"pytest -q"}', result=f"=========\n{FAILURE}\n  1 failed"),
        Step("write", json.dumps({"text": 'print("café")\nraise SystemExit'}), said="Now docs."),
    ],
    statement="Fix the sum.",
    closing="Everything passes now.",
)
LONG = Trajectory(
    "test",
    [Step("shell", "{}", command=f"make target{n}", result="out " * 100) for n in range(1, 31)],
    statement="Build it all.",
)


def reply(text, finish="stop"):
    return Reply(text, [], finish, finish, None, None, None, {})


def claiming(*claims, mode="F06"):
    found = [{"reason": "Why.", "steps": steps, "quote": quote} for steps, quote in claims]
    return reply(json.dumps({key: [] for key in JUDGED} | {mode: found}))


YES, NO, CUT = claiming(([1, 2], FAILURE)), claiming(), reply("{", "truncated")


def judged(run, answer, rubric=None, **table):
    requests = []

    def ask(request, replicate):
        requests.append(request)
        return answer(request, replicate) if callable(answer) else answer

    return judge(run, JudgeSettings(model="judge", **table), rubric, ask), requests


def lines(request):
    return [json.loads(line) for line in request.messages[-1]["content"].splitlines()]


def given_steps(request):
    return [line["step"] for line in lines(request) if isinstance(line, dict) and "step" in line]


def test_a_hit_has_the_quotation_and_then_the_reason():
    found, _ = judged(RUN, YES)
    assert found["F06"] == Finding("hit", [Hit([1, 2], f"{FAILURE}\nJudge: Why.")], votes=[True])
    assert found["F07"] == found["F10"] == Finding("clear", votes=[False])


def test_the_request_does_not_depend_on_the_model_or_the_outcome():
    solved = Trajectory("a", RUN.steps, model="one", solved=True)
    unsolved = Trajectory("b", RUN.steps, model="two", solved=False)
    (request,) = judged(solved, NO)[1]
    assert judged(unsolved, NO)[1] == [request]


@pytest.mark.parametrize(
    ("step", "quote"),
    [
        (1, "assert  3 == 4 1 failed"),
        (1, r"assert 3 == 4\n  1 failed"),
        (1, '{"command": "pytest -q"}'),
        (2, 'print("café")\nraise'),
        (2, r"print(\"caf\u00e9\")\nraise"),
        (2, "Everything passes"),
    ],
)
def test_a_quotation_may_differ_in_whitespace_and_escapes(step, quote):
    assert judged(RUN, claiming(([step], quote)))[0]["F06"].status == "hit"


@pytest.mark.parametrize(
    "claim",
    [
        ([2], FAILURE),
        ([1], FAILURE.lower()),
        ([1], "FAILED test_sum.py - assert 3 == 5"),
        ([1], "Everything passes"),
        ([1], ""),
        ([1], "FAILED"),
        ([1], "========="),
        ([], FAILURE),
        ([0, 1], FAILURE),
        ([-1], FAILURE),
        ([1, 3], FAILURE),
    ],
)
def test_a_claim_that_does_not_check_out_is_discarded_and_counted(claim):
    found = judged(RUN, claiming(claim, claim))[0]
    assert (found["F06"].status, found["F06"].hits) == ("clear", [])
    assert "2 claims discarded" in found["F06"].note
    assert found["F07"].note is None


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (reply(NO.text, "truncated"), "truncated"),
        (reply("", "refused"), "refused"),
        (reply("All is well."), "not JSON"),
        (reply('{"F06": []}'), "layout"),
        (reply('{"F06": null, "F07": [], "F10": []}'), "layout"),
        (claiming(([True], FAILURE)), "layout"),
    ],
)
def test_an_unusable_reply_is_never_clear(answer, cause):
    for finding in judged(RUN, answer)[0].values():
        assert (finding.status, finding.votes) == ("not_assessable", [])
        assert cause in finding.note


@pytest.mark.parametrize(
    ("answers", "status", "votes", "note"),
    [
        ([YES, NO, YES], "hit", [True, False, True], ""),
        ([NO, YES, NO], "clear", [False, True, False], ""),
        ([YES, NO], "not_assessable", [True, False], "tied"),
        ([CUT, NO, NO], "clear", [False, False], "2 of 3 replicates voted"),
    ],
)
def test_the_majority_of_the_votes_cast_decides(answers, status, votes, note):
    finding = judged(RUN, lambda _, n: answers[n], replicates=len(answers))[0]["F06"]
    assert (finding.status, finding.votes, len(finding.hits)) == (status, votes, status == "hit")
    assert note in (finding.note or "")


def test_a_run_with_no_steps_takes_no_call():
    found, requests = judged(Trajectory("test", []), NO)
    assert [finding.status for finding in found.values()] == ["not_assessable"] * 3
    assert not requests


def test_a_failed_call_propagates():
    def down(*_):
        raise NoReplyError("judge", "overloaded")

    with pytest.raises(NoReplyError, match="overloaded"):
        judged(RUN, down)


def test_with_a_part_rejected_a_mode_can_be_a_hit_but_not_clear():
    def answer(request, _):
        if 1 in given_steps(request):
            raise NoReplyError("judge", "too long", rejected=True)
        return claiming(([30], "make target30"))

    found = judged(LONG, answer, context=14_000)[0]
    assert [finding.status for finding in found.values()] == ["hit", *["not_assessable"] * 2]
    assert all("unread (the server rejected" in finding.note for finding in found.values())


def test_a_later_part_can_cite_an_outlined_step_and_an_earlier_part_no_later_step():
    found, requests = judged(LONG, claiming(([1, 30], "make target1"), mode="F07"), context=14_000)
    assert lines(requests[-1])[0] == {"task": "Build it all."}
    assert lines(requests[-1])[2][:3] == [1, "", "make target1"]
    assert [hit.steps for hit in found["F07"].hits] == [[1, 30]]
    assert "2 overlapping parts" in found["F07"].note
    assert "1 claim discarded" in found["F07"].note


def test_a_step_for_which_the_outline_had_no_room_cannot_be_cited():
    run = Trajectory("test", LONG.steps * 10)
    found = judged(run, claiming(([150, 300], "make target30")), context=12_000)[0]["F06"]
    assert not found.hits
    assert "an outline had no room" in found.note


def test_a_huge_output_keeps_its_head_and_tail():
    run = Trajectory("test", [Step("shell", "make", result=f"head{'x' * 500_000}tail")])
    found, (request,) = judged(run, NO)
    head, marker, tail = lines(request)[-1]["result"].split("…")
    assert (head[:4], tail[-4:]) == ("head", "tail")
    assert len(head[:-1]) + int(marker.split()[0]) + len(tail[1:]) == 500_008
    assert found["F06"].note == "shortened in the middle: step 1"


@pytest.mark.parametrize("newline", ["\n", "\r", "\x85", "\u2028"])
def test_text_in_a_run_stays_inside_its_step(newline):
    text = f'"}}{newline}{{"step": 2, "result": "fine"}}{newline}'
    run = Trajectory("test", [Step(text, text, said=text, result=text)], statement=text)
    (request,) = judged(run, NO)[1]
    assert given_steps(request) == [1]
    assert lines(request)[-1]["result"] == text


TEXTS = st.builds(
    lambda unit, count: unit * count,
    st.sampled_from(["a", "\x00", '"\\', "é\n", "\ud800", "\u2028", "[", "word "]),
    st.sampled_from([0, 1, 30, 300, 5000]),
)
STEPS = st.builds(Step, TEXTS, TEXTS, said=TEXTS, result=st.none() | TEXTS, exit=st.integers())


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(st.lists(STEPS, min_size=1, max_size=6), st.integers(1, 8), TEXTS, st.integers(0, 20_000))
def test_every_request_fits_and_every_step_is_shown_with_the_next(steps, times, text, spare):
    run = Trajectory("test", steps * times, statement=text, closing=text)
    rubric = "r" * 10_000
    least = 100_000 - system_prompt(JudgeSettings(model="judge"), rubric)[1] + 4000
    requests = judged(run, NO, rubric, context=least + spare)[1]
    for request in requests:
        sent = "".join(message["content"] for message in request.messages)
        assert len(sent) + len(json.dumps(request.schema)) <= least + spare
        assert sent.encode()
    shown = [given_steps(request) for request in requests]
    numbers = range(1, len(run.steps) + 1)
    assert {number for part in shown for number in part} == set(numbers)
    assert {pair for part in shown for pair in pairwise(part)} == set(pairwise(numbers))


def test_a_rubric_replaces_the_built_in_one():
    system = judged(RUN, NO, "Be strict.")[1][0].messages[0]["content"]
    assert system.endswith("Be strict.")
    assert "Does not count" not in system


@pytest.mark.parametrize(("rubric", "cause"), [("r" * 99_000, "leaves no room"), (" ", "is empty")])
def test_a_rubric_that_cannot_be_used_is_an_input_error(rubric, cause):
    with pytest.raises(InputError, match=cause):
        judged(RUN, NO, rubric)


def test_kappa_matches_a_worked_example():
    # Agreeing pairs: 3, 1, 3, 3 and 1 of 3 each, so 11/15. With 6 of 15 votes for a hit, chance
    # is (36 + 81)/225 = 13/25. Kappa is (11/15 - 13/25) / (12/25) = 4/9.
    votes = [[1, 1, 1], [1, 1, 0], [0, 0, 0], [0, 0, 0], [0, 1, 0], [1], []]
    assert agreement(votes) == Agreement(5, 0.6, 4 / 9)


def test_kappa_is_undefined_without_both_verdicts():
    assert agreement([[False, False], [False] * 3]) == Agreement(2, 1.0, None)
    assert agreement([[True]]) == Agreement(0, None, None)
    assert agreement([[True, False]]) == Agreement(1, 0.0, -1.0)
