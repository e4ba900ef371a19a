"""The built-in scorers. Each says whether an answer meets one target."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

from ledger.stages.components import Components
from ledger.stages.prompt.letters import letter_in, letter_of
from ledger.stages.prompt.numbers import number_in, number_of
from ledger.stages.prompt.patterns import has_match

MATH, CODE = "math", "code"  # which run a program, and are in `executed.py`


@dataclass(frozen=True)
class Leniency:
    ignore_case: bool = False
    tolerance: float = 0.0


# Raises ValueError for a target that it cannot use. None means that the reply holds no answer.
Scorer = Callable[[str, str, Leniency], bool | None]

_NUMBER = re.compile(
    r"(?:(?<![\w.)])[-+]\$?)?(?:\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d+)?|\d+(?:\.\d+)?|(?<![\w.])\.\d+)"
    r"(?:[eE][-+]?\d{1,3}(?!\d))?",
    re.ASCII,
)
# From the surest way to name a choice to the least. A bare "A" or "I" that starts a sentence is a
# word, so a letter inside prose counts only after "answer" or in brackets.
_CHOICES = (
    re.compile(r"\A[\s*_`(\[]*([A-Za-z])[\s*_`)\].:]*\Z"),
    re.compile(
        r"(?i:answer)(?: is)?[\s*_`:=(\[]+(?i:option |choice )?\(?([A-Z])\b"
        r"(?!'|(?<=[AI]) (?!is\b|because\b)[a-z])"
    ),
    re.compile(r"\\boxed\{(?:\\text\{)?\(?([A-Z])\)?\}"),
    re.compile(r"\A[\s*_`(\[]*([A-Z])[*_`]*(?:[).:\]]|\n)"),
)


def exact(answer: str, target: str, leniency: Leniency) -> bool:
    """Compare the whole answer, less white space at its ends. True and false match in any case."""
    fold = _case_folding(target, leniency)
    return fold(answer.strip()) == fold(target)


def contains(answer: str, target: str, leniency: Leniency) -> bool:
    fold = _case_folding(target, leniency)
    return fold(target) in fold(answer)


def regex(answer: str, target: str, leniency: Leniency) -> bool:
    return has_match(target, answer, ignore_case=leniency.ignore_case)


def numeric(answer: str, target: str, leniency: Leniency) -> bool | None:
    """Compare the last number in the answer, within the tolerance."""
    if not _NUMBER.fullmatch(target):
        raise ValueError("it is not a number")
    numbers = _NUMBER.findall(answer.replace("\N{MINUS SIGN}", "-"))
    if not numbers:
        return None
    try:
        return abs(_decimal(numbers[-1]) - _decimal(target)) <= Decimal(str(leniency.tolerance))
    except ArithmeticError:
        return False


def choice(answer: str, target: str, leniency: Leniency) -> bool | None:
    """Compare the letter that the answer names."""
    if not re.fullmatch("[A-Za-z]", target):
        raise ValueError("it is not one letter")
    for pattern in _CHOICES:
        if letters := pattern.findall(answer):
            return bool(letters[-1].upper() == target.upper())
    bracketed = set(re.findall(r"\(([A-Z])\)", answer))
    return bracketed.pop() == target.upper() if len(bracketed) == 1 else None


def marked_number(answer: str, target: str, leniency: Leniency) -> bool | None:
    """Compare the number that the answer marks, or else its last, within the tolerance."""
    if (wanted := number_of(target)) is None:
        raise ValueError("it is not a number")
    found = number_in(answer)
    return None if found is None else abs(found - wanted) <= Fraction(str(leniency.tolerance))


def marked_choice(answer: str, target: str, leniency: Leniency) -> bool | None:
    """Compare the one letter that the answer chooses."""
    if (wanted := letter_of(target)) is None:
        raise ValueError("it is not one letter")
    found = letter_in(answer)
    return None if found is None else found == wanted


# From version 2 on, each is given the answer without the model's reasoning: see `scoring.py`.
SCORERS = Components[Scorer](
    {
        "exact": [exact, exact],
        "contains": [contains, contains],
        "regex": [regex, regex],
        "numeric": [numeric, marked_number],
        "choice": [choice, marked_choice],
    }
)


def _case_folding(target: str, leniency: Leniency) -> Callable[[str], str]:
    return str.casefold if leniency.ignore_case or target in ("true", "false") else str


def _decimal(text: str) -> Decimal:
    return Decimal(text.replace(",", "").replace("$", ""))
