"""The number that a reply gives as its answer, as numeric@2 reads it."""

import re
from collections import deque
from collections.abc import Iterator
from fractions import Fraction
from functools import lru_cache
from itertools import islice

from ledger.stages.prompt.marks import AnswerLabel, Mark, boxes, labels, standing

_LONGEST = 400  # characters of a number, and of the text after a label that is searched for one
_FRACTIONS = {"½": "1/2", "⅓": "1/3", "⅔": "2/3", "¼": "1/4", "¾": "3/4", "⅛": "1/8"}
_CHARACTERS = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{MULTIPLICATION SIGN}": "x", "€": "$", "£": "$", "¥": "$", "₹": "$"}
    | {glyph: f" {plain}" for glyph, plain in _FRACTIONS.items()}
)
_SPELLINGS = [
    (re.compile(pattern, re.ASCII), plain)
    for pattern, plain in [
        (r"\\!|\\(?=[$%])", ""),
        (r"(?<=\d)(?:\{,\}|\\[,; ]|[\u00a0\u2009\u202f])(?=\d{3}(?!\d))", ","),
        (r"(?<![\w ])\u2013(?=\d)|(?<=[^\d ] )\u2013(?=\d)", "-"),  # an en dash that is no range
        (r"(?<=\d) ?(?=\\[dt]?frac)", " "),
        (r"\\[dt]?frac ?\{(-?[\d.,]{1,40})\} ?\{([\d.,]{1,40})\}", r"\1/\2"),
        (r"\\[dt]?frac ?(\d)(\d)", r"\1/\2"),
        (r"\\times|\\cdot", "x"),
        (r"\^\{(-?\d{1,3})\}", r"^\1"),
        (r"(?<=[A-Za-z}])(?:\^-?\d++|_\d++|_\{\d++\})", ""),  # m^2, x_1
        (r"(?<=[A-Za-z])(?<![\d ]x)(?<!\de)(?<!\dE)\d(?!\d|[.,]\d)", ""),  # CO2, m2
    ]
]
_DECIMAL = r"(?:\d{1,3}(?:,\d{3}(?!\d))++|\d++)(?:\.\d++)?|(?<![\w.])\.\d++"
_NUMBER = re.compile(
    r"(?:(?<![\w.)])(?P<sign>[-+])\$?)?(?:(?P<whole>\d{1,9}) (?=\d{1,3}/\d))?"
    rf"(?P<digits>{_DECIMAL})"
    r"(?:(?:[eE]| ?[x*] ?10\^)(?P<exponent>[-+]?\d{1,3})(?!\d)"
    r"|\^(?P<power>-?\d{1,2})(?!\d)"
    rf"|(?: / |/)(?P<denominator>{_DECIMAL}))?",
    re.ASCII,
)
_PARTS = "digits", "denominator"
_LEAD = re.compile(
    r"(?:[\s*_`$\"':~≈({\[]|\\[(\[]|\\(?:text|textbf|mathbf|approx)\b"
    r"|(?:about|approximately|roughly|exactly|therefore|thus)\b|[a-z] ?= ?){0,20}+",
    re.IGNORECASE,
)
_HASHES = re.compile(r"#### ?\$?")
_LINE_END = re.compile(r"[*%$. \r]{0,8}+(?:\n|\Z)")
_LIST_ITEM = re.compile(r"[.)][*]{0,2} \S")
_WORKING = re.compile(r"(?: ?[-+*x/÷] ?[$(]{0,3}[\d.,]{1,40}[%)]{0,3}){1,20}+ ?= ?\$?| ?= ?\$?")
_OPERATOR = re.compile(r" ?[+*x÷] ?[$(]?\d| - [$(]?\d")
_EQUATION = re.compile(r"(?:[^\n.,;(*=]|[.,]\d| \* )*+=")
_OR = re.compile(r"[*$]{0,3},? or [*$]{0,3}")
_BOLD = re.compile(r"\*\*([^*\n]++)\*\*")
_WORDS = re.compile(r"\\(?:text|mbox|mathrm) ?\{[^{}]*+\}")
_IRRATIONAL = re.compile(r"\\(?:sqrt|pi|log|ln|sin|cos|tan)(?![a-z])|[√π]")


def number_of(target: str) -> Fraction | None:
    """Return the value of a text that is one number, such as `$1,200`, `3/4` or `15%`."""
    found = _NUMBER.fullmatch(_plain(target).strip("$% "))
    return _value(found) if found else None


@lru_cache(maxsize=1)  # an item may have many targets
def number_in(reply: str) -> Fraction | None:
    """Return the number that a reply marks as its answer, or else its last number."""
    text = _plain(reply)
    if mark := standing(text, _marks(text)):
        return mark.value
    last = deque(_NUMBER.finditer(text), 1)
    return _value(last[0]) if last else None


def _plain(text: str) -> str:
    """Return the text with one spelling of numbers, and without digits that are part of a name."""
    text = text.translate(_CHARACTERS)
    for pattern, plain in _SPELLINGS:
        text = pattern.sub(plain, text)
    return text


def _marks(text: str) -> Iterator[Mark[Fraction]]:
    for place, content in boxes(text):
        result = content.rpartition("=")[2]
        found = [*_NUMBER.finditer(_WORDS.sub(" ", result))] or [*_NUMBER.finditer(result)]
        if _IRRATIONAL.search(result) or len(found) > 1:
            yield Mark(place, True, None)
        elif found:
            yield Mark(place, True, _value(found[0]))
    for hashes in _HASHES.finditer(text):  # with words after the number, it is a heading
        number = _NUMBER.match(text, hashes.end())
        if number and _LINE_END.match(text, number.end()):
            yield Mark(hashes.start(), True, _value(number))
    for label in labels(text):
        if mark := _announced(label, text[label.end : label.end + _LONGEST]):
            yield mark


def _announced(label: AnswerLabel, after: str) -> Mark[Fraction] | None:
    """Return the answer that follows a label, unless the label only opens the working."""
    lead = _LEAD.match(after)
    assert lead
    if not (number := _NUMBER.match(after, lead.end())):
        return _in_sentence(label, after.lstrip("*_ \r\n").partition("\n")[0])
    if "\n" in lead[0] and _LIST_ITEM.match(after, number.end()):
        return None
    while working := _WORKING.match(after, number.end()):
        number = _NUMBER.match(after, working.end())
        if not (number and (label.final or label.prose)):
            return None
    # As in "Answer: 16 eggs - 3 eggs = 13 eggs".
    is_sum = not (label.final or label.prose) and _EQUATION.match(after, number.end())
    if is_sum or _OPERATOR.match(after, number.end()):
        return None
    value = _value(number)
    other = _NUMBER.match(after, word.end()) if (word := _OR.match(after, number.end())) else None
    hedged = other and _value(other) != value and not after.startswith("%", other.end())
    return Mark(label.end, label.firm, None if hedged else value)


def _in_sentence(label: AnswerLabel, line: str) -> Mark[Fraction] | None:
    """Return a sentence's one bold number or, if it is the final answer, its only number."""
    if label.prose or "\\boxed" in line or "step" in line.lower():
        return None
    found = [number for bold in _BOLD.findall(line) for number in _NUMBER.finditer(bold)]
    if not found and label.final:
        found = list(islice(_NUMBER.finditer(line), 2))
    return Mark(label.end, True, _value(found[0])) if len(found) == 1 else None


def _value(number: re.Match[str]) -> Fraction | None:
    if len(number[0]) > _LONGEST:
        return None
    digits, denominator = (Fraction((number[g] or "1").replace(",", "")) for g in _PARTS)
    try:
        value = digits ** int(number["power"] or 1) / denominator
    except ZeroDivisionError:
        return None
    value = value * Fraction(10) ** int(number["exponent"] or 0) + int(number["whole"] or 0)
    return -value if number["sign"] == "-" else value
