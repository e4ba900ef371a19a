"""The letter that a reply gives as its choice, as choice@2 reads it."""

import re
from collections.abc import Iterator
from functools import lru_cache

from ledger.stages.prompt.marks import Mark, boxes, labels, standing

_OPEN = r"(?:[\s*_`$\"':({\[]|\\[(\[]|\\(?:text|textbf|mathbf|mathrm|rm|bf)\b){0,20}+"
_CLOSE = r"(?:[*_`$\"')}\]]|\\[)\]]){0,10}+"
# "A" and "I" before a word are words themselves, and so is any small letter that starts "e.g.".
_LETTER = (
    r"([A-Za-z])(?![A-Za-z0-9]|['\u2019.-][A-Za-z])"
    r"(?!(?<=[AIai]) (?!(?:is|because|since|as|or|and)\b)[a-z0-9])(?!(?<=[ai]) [A-Z])"
)
_NAMED = rf"{_OPEN}(?i:(?:option|choice|letter) {_OPEN})?{_LETTER}"

_ALONE = re.compile(rf"{_NAMED}{_CLOSE}[.:]?{_CLOSE}\s*+")
_CHOSEN = re.compile(_NAMED)
_SEVERAL = re.compile(rf"{_OPEN}[A-J]{{2,5}}{_CLOSE}\.? ?(?:\r?\n|\Z)")
_ANOTHER = re.compile(
    rf"{_CLOSE}(?:,? or (?:maybe |possibly |perhaps )?{_NAMED}"
    rf"|(?:,? and | ?[,/&] ?){_NAMED}{_CLOSE}(?! (?!or |and )[a-z]))"
)
_PHRASE = re.compile(
    r"\b(?:(?:correct|right|best) (?:option|choice|one) is|I(?: would|'d)? (?:choose|pick|select))",
    re.IGNORECASE,
)
_PRAISED = re.compile(
    rf"(?<![\w'])(?<!or )(?<!if )([A-Z]){_CLOSE} is (?:the )?[*]{{0,2}}(?:correct|right|best)\b"
)
_OPENING = re.compile(rf"{_OPEN}([A-Z])[*_`]{{0,3}}(?:[).:\]](?![A-Za-z])|\r?\n)")
_OPTIONS = re.compile(r"[(*]{0,3}A[).:][^\n]*+\n\s*+[(*]{0,3}B[).:]")
_BRACKETED = re.compile(r"(?<!not )\(([A-Z])\)")


def letter_of(text: str) -> str | None:
    """Return the capital of a text that is one letter, such as `b`, `(B)` or `**B.**`."""
    found = _ALONE.fullmatch(text)
    return found[1].upper() if found else None


@lru_cache(maxsize=1)  # an item may have many targets
def letter_in(reply: str) -> str | None:
    """Return the one letter that a reply chooses, as a capital."""
    reply = reply.strip()
    if letter := letter_of(reply):
        return letter
    praised = (Mark(found.start(), False, found[1]) for found in _PRAISED.finditer(reply))
    if mark := standing(reply, _marks(reply)) or standing(reply, praised):
        return mark.value
    if letter := letter_of(reply.rpartition("\n")[2]):
        return letter
    if (opening := _OPENING.match(reply)) and not _OPTIONS.match(reply):
        return None if _ANOTHER.match(reply, opening.end(1)) else opening[1]
    bracketed: set[str] = set(_BRACKETED.findall(reply))
    return bracketed.pop() if len(bracketed) == 1 else None


def _marks(text: str) -> Iterator[Mark[str]]:
    for place, content in boxes(text):
        yield from (Mark(place, True, letter) for letter in _choice_at(content, 0))
    for label in labels(text):
        yield from (Mark(label.end, label.firm, letter) for letter in _choice_at(text, label.end))
    for phrase in _PHRASE.finditer(text):
        yield from (Mark(phrase.end(), False, letter) for letter in _choice_at(text, phrase.end()))


def _choice_at(text: str, place: int) -> Iterator[str | None]:
    """Yield the letter that starts here, if any does, or None if several do."""
    if chosen := _CHOSEN.match(text, place):
        yield None if _ANOTHER.match(text, chosen.end()) else chosen[1].upper()
    elif _SEVERAL.match(text, place):
        yield None
