"""Seeded mutation operators, which make new fragments from those on a menu.

One edit changes one token outside string literals and comments:

- an attribute, to a sibling: one of its group, or one that the task uses on the same owner;
- a builtin or SQL function, or an operator, to another of its group;
- an integer n, to n - 1, n + 1, 2n or 0.
"""

import re
import tomllib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from hashlib import sha256
from pathlib import Path

from ledger.stages.design.runtimes import language_of
from ledger.stages.repair.task import VisibleTask

_TOKEN = re.compile(
    r"""
    (?P<skipped> "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])*' | `[^`]*`  # strings
               | \#.* | --\ .* | (?m:^)\ *//.*                      # comments
               | \d+\.\d+ | => | \*\* | << | [-+*/|&]= )            # other tokens
    | (?P<word> [A-Za-z_$][\w$]* )
    | (?P<integer> \d+\b )
    | (?P<operator> [=!]== | [<>=!]= | <> | ->>? | && | \|\| | \?\? | // | [-+*/%<>=&|^] )
    """,
    re.VERBOSE,
)
_ATTRIBUTE = re.compile(r"([\w$]+)\.([A-Za-z_][\w$]*)")
_MOST_EDITED_TWICE = 60


def candidates(task: VisibleTask, field: str, seed: int) -> Iterator[str]:
    """Yield fragments that are not on the field's menu: one edit away from it, then two."""
    menu, mutator = task.fields[field].menu, _Mutator(task)

    def shuffled(fragments: Iterable[str]) -> list[str]:
        return sorted(fragments, key=lambda text: sha256(f"{seed} {text}".encode()).digest())

    once = shuffled({edited for fragment in menu for edited in mutator.edits(fragment)} - {*menu})
    yield from once
    twice = {edited for fragment in once[:_MOST_EDITED_TWICE] for edited in mutator.edits(fragment)}
    yield from shuffled(twice - {*menu, *once})


class _Mutator:
    def __init__(self, task: VisibleTask) -> None:
        language = language_of(task.old)
        self._fold = str.lower if language == "sqlite" else str
        self._groups = _groups(language)
        self._used: defaultdict[str, set[str]] = defaultdict(set)
        for text in task.template, *(text for field in task.fields.values() for text in field.menu):
            for owner, attribute in _ATTRIBUTE.findall(text):
                self._used[owner].add(attribute)

    def edits(self, fragment: str) -> Iterator[str]:
        for token in _TOKEN.finditer(fragment):
            before, after = fragment[: token.start()], fragment[token.end() :]
            for other in self._replacements(token, before):
                if self._fold(other) != self._fold(token[0]):
                    yield before + other + after

    def _replacements(self, token: re.Match[str], before: str) -> set[str]:
        text, groups = self._fold(token[0]), self._groups
        if token.lastgroup == "integer":
            return {str(n) for n in (int(text) - 1, int(text) + 1, 2 * int(text), 0) if n >= 0}
        if token.lastgroup == "word" and before.endswith("."):
            owner = re.split(r"[^\w$]", before[:-1])[-1]
            return groups["attributes"].get(text, set()) | self._used.get(owner, set())
        return groups["names"].get(text, set()) | groups["operators"].get(text, set())


@cache
def _groups(language: str) -> dict[str, dict[str, set[str]]]:
    """Return the words that may replace each word, for each kind of token."""
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text("utf-8"))[language]
    found: dict[str, dict[str, set[str]]] = {kind: {} for kind in table}
    for kind, groups in table.items():
        for words in map(str.split, groups):
            for word in words:
                key = word.lower() if language == "sqlite" else word
                found[kind].setdefault(key, set()).update(words)
    return found
