"""The answers that a reply marks as such, and which of them stands.

Verification runs the patterns here, in `numbers.py` and in `letters.py` on whatever a log holds. So
each repetition is bounded or possessive, and the time is linear in the reply's length.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")

_BRACES = re.compile(r"(\\(?:boxed|fbox) ?\{)|\\[{}]|[{}]")
_TAGGED = re.compile(r"<answer>([^<]*+)</answer>", re.IGNORECASE)
_LABEL = re.compile(
    r"(?P<heading>^[#* ]{0,8})?\b(?P<final>final )?answer\b"
    r"(?: to (?:the|this|your) (?:question|problem))?[*_\"]{0,3}"
    r"(?:(?P<colon> ?[:=\uff1a])"
    r"|(?P<verb> (?:is|would be|should be|must be|will be)\b:?)"
    r"|(?(heading)(?=\r?\n)|(?!)))",
    re.IGNORECASE | re.MULTILINE,
)
_NEXT_QUESTION = re.compile(r"^[#* ]{0,8}(?:Question|Problem|Q)(?: ?\d{1,4})?[*]{0,2}:", re.M)


@dataclass(frozen=True)
class Mark(Generic[T]):
    place: int
    firm: bool  # a box or a label, and not a turn of phrase such as "the answer is"
    value: T | None  # None if it is not one answer, as in "A or B"


@dataclass(frozen=True)
class AnswerLabel:
    """Words that announce an answer, such as `Answer:` or `the final answer is`."""

    end: int
    final: bool
    prose: bool

    @property
    def firm(self) -> bool:
        return self.final or not self.prose


def labels(text: str) -> Iterator[AnswerLabel]:
    for found in _LABEL.finditer(text):
        yield AnswerLabel(found.end(), bool(found["final"]), bool(found["verb"]))


def boxes(text: str) -> Iterator[tuple[int, str]]:
    """Yield the place and the content of each outermost `\\boxed{}`, and of each `<answer>` tag."""
    start = depth = 0
    for brace in _BRACES.finditer(text):
        if not depth:
            start, depth = brace.end(), int(bool(brace[1]))
        elif brace[1] or brace[0] == "{":
            depth += 1
        elif brace[0] == "}" and not (depth := depth - 1):
            yield start, text[start : brace.start()]
    yield from ((tag.start(), tag[1]) for tag in _TAGGED.finditer(text))


def standing(text: str, marks: Iterable[Mark[T]]) -> Mark[T] | None:
    """Return the last firm mark, or else the last one.

    A model that has answered may go on to invent a further question. That part does not count.
    """
    found = list(marks)
    if found and (run_on := _NEXT_QUESTION.search(text, min(mark.place for mark in found))):
        found = [mark for mark in found if mark.place <= run_on.start()]
    return max(found, key=lambda mark: (mark.firm, mark.place), default=None)
