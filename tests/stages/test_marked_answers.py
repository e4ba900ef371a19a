"""Version 2 of the scorers. The replies are model-written, and their scores model-labelled."""

import subprocess
import sys

import pytest

from ledger.stages.prompt import scoring
from ledger.stages.prompt.reasoning import without_reasoning
from tests.stages.test_scorers import NO_ANSWER, RIGHT, WRONG, protocol, reply


def score(scorer, text, target, version=2, finish="stop", **settings):
    table = protocol(scorer, **settings)
    found = scoring.scored(table, {scorer: version}, {"target": target}, reply(text, finish))
    return found["score"], found["answered"]


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        # How numbers are spelled
        ("It is 1,234,567.50 in all.", "1234567.5", RIGHT),
        ("Take 1,2,3", "3", RIGHT),
        ("12\u202f500 euros", "12500", RIGHT),
        (r"\boxed{\$1,\!250}", "$1,250", RIGHT),
        ("a loss of -$5", "-5", RIGHT),
        ("it is \u20135 degrees", "-5", RIGHT),
        ("pages 3\u20134", "4", RIGHT),
        ("pages 3-4", "4", RIGHT),
        ("about .5", "1/2", RIGHT),
        (r"$-\dfrac{3}{8}$", "-0.375", RIGHT),
        (r"\frac12", "0.5", RIGHT),
        (r"\boxed{2\frac{1}{2}}", "2.5", RIGHT),
        ("2 1/2 cups", "2.5", RIGHT),
        ("2½ cups", "2.5", RIGHT),
        ("1/0", "0", NO_ANSWER),
        (r"1.5 \times 10^{3} m", "1500", RIGHT),
        ("1e3", "1000", RIGHT),
        ("2^5", "5", WRONG),
        ("2^5", "32", RIGHT),
        (r"9.8 \text{ m/s}^{2}", "9.8", RIGHT),
        ("35 cm² of CO2", "35", RIGHT),
        ("so 40%", "40%", RIGHT),
        ("seven", "7", NO_ANSWER),
        ("9" * 5000, "9", NO_ANSWER),
        # Marks
        (r"\boxed{x = 3 + 4 = 7} in 2 steps", "7", RIGHT),
        (r"\boxed{18 \text{ in 3 weeks}}", "18", RIGHT),
        (r"\boxed{\text{18}} in 3 weeks", "18", RIGHT),
        (r"\boxed{\sqrt{2}}", "2", NO_ANSWER),
        (r"\boxed{3, 4}", "4", NO_ANSWER),
        (r"I put it in \boxed{}: 12", "12", RIGHT),
        (r"\boxed{3}. No, wait. Final answer: 4, not 3", "4", RIGHT),
        (r"\boxed{3}, though some say the answer is 4", "3", RIGHT),
        ("<answer>6</answer> after 2 tries", "6", RIGHT),
        ("The answer is $18, over 3 weeks.", "18", RIGHT),
        ("The answer is 3 + 4 = 7. Check: 7 - 4 = 3", "7", RIGHT),
        ("The answer is 7 or 8.", "8", NO_ANSWER),
        ("The answer is 3/4 or 0.75.", "0.75", RIGHT),
        ("### Final Answer\nShe earns $18 a day.\n\nThat is 126 a week.", "18", RIGHT),
        ("**Answer:** In 3 weeks she saves **$18**, or 6 a week.", "18", RIGHT),
        ('{"answer": 5, "confidence": 0.9}', "5", RIGHT),
        # What only looks like one
        ("Answer: 16 - 3 = 13\n13 * 2 = 26", "26", RIGHT),
        ("Answer: 16 eggs - 3 eggs = 13 eggs", "13", RIGHT),
        ("Answer:\n1. Add them.\n2. That gives 9.", "9", RIGHT),
        ("Answer: Ann has 16 eggs.\nShe keeps 9.", "9", RIGHT),
        ("To find the answer\n2 boxes hold 9", "9", RIGHT),
        ("#### 1. Add them\nThat gives 9.", "9", RIGHT),
        # Questions that the model makes up
        ("The answer is 9.\n\nQ: And twice that?\nA: The answer is 18.", "9", RIGHT),
        ("Question: What is 4 + 5?\nAnswer: 9", "9", RIGHT),
    ],
    ids=lambda value: str(value)[:40],
)
def test_numeric(text, target, expected):
    assert score("numeric", text, target) == expected


@pytest.mark.parametrize(
    ("text", "target", "expected"),
    [
        ("**b**", "B)", RIGHT),
        ("B) Paris", "b", RIGHT),
        ("A good guess. The answer is C.", "A", WRONG),
        (r"Answer: \(\mathrm{D}\)", "D", RIGHT),
        (r"\boxed{\text{C: Paris}}", "C", RIGHT),
        ("The answer is option (b) because it is.", "B", RIGHT),
        ('{"answer": "C"}', "C", RIGHT),
        ("<answer>C</answer>", "C", RIGHT),
        ("The correct choice is D.", "D", RIGHT),
        ("I pick B here", "B", RIGHT),
        ("Let me see.\nThe second fits.\n\n**B**", "B", RIGHT),
        ("Answer: C, a mammal", "C", RIGHT),
        ("Answer: B, I think", "B", RIGHT),
        ("The answer is B, and C is wrong.", "B", RIGHT),
        ("The answer is B. Some think that option A is correct.", "B", RIGHT),
        ("Answer: B\n\nQuestion: Which is red?\nAnswer: C", "B", RIGHT),
        ("Answer: a cat", "A", NO_ANSWER),
        ("Answer: I don't know", "I", NO_ANSWER),
        ("Answer: I'm unsure", "I", NO_ANSWER),
        ("Answer: A, B", "A", NO_ANSWER),
        ("Answer: (A) and (C)", "A", NO_ANSWER),
        ("Answer: A/B", "A", NO_ANSWER),
        ("Answer: A\nAnswer: AB", "A", NO_ANSWER),
        ("(A) or (B)", "A", NO_ANSWER),
        ("A or B is correct", "B", NO_ANSWER),
        ("The answer is not (A).", "A", NO_ANSWER),
        ("A) red\nB) blue", "A", NO_ANSWER),
        ("A cat sat", "A", NO_ANSWER),
    ],
)
def test_choice(text, target, expected):
    assert score("choice", text, target) == expected


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("  plain\n", "  plain\n"),
        ("<think>a</think> b", "b"),
        ("<think>a</think>\n\n    return 1", "    return 1"),
        ("x<think>a</think>y<thinking>b</thinking>z", "xyz"),
        ("<think>a<think>b</think>c</think>d", "d"),
        ("[THINK]a[/THINK]b", "b"),
        ("b<think>a", "b"),
    ],
)
def test_reasoning_is_taken_off(text, answer):
    assert without_reasoning(text) == answer


def test_reasoning_goes_before_extract_and_stays_under_version_1():
    text, settings = "A: no <think>A: yes</think>", {"extract": r"A: (\w+)"}
    assert score("exact", text, "yes", **settings) == WRONG
    assert score("exact", text, "yes", version=1, **settings) == RIGHT


def test_a_reply_cut_off_in_its_reasoning_has_no_answer():
    assert score("regex", "<think>yes", "(yes)?", finish="length") == NO_ANSWER


LONG_REPLIES = r"""
import resource
from ledger.stages.prompt import code_blocks, letters, numbers, reasoning
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
parts = ["1", "1,111", " ", "\n", "*", "(", "\\boxed{", "<answer>", "<think>", "answer: ", "#### 1"]
parts += ["1+", "A or ", "```\n", "a, ", "\\text{", "\\frac{1", "Answer: 1 = ", "\nQ:"]
for part in parts:
    text = "Answer: " + part * (100_000 // len(part)) + "x"
    numbers.number_in(text), letters.letter_in(text)
    code_blocks.code_in(text), reasoning.without_reasoning(text)
"""


def test_long_repetitive_replies_are_read_under_a_cap_that_a_quadratic_match_would_break():
    assert subprocess.run([sys.executable, "-c", LONG_REPLIES]).returncode == 0
