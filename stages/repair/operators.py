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
    sources = task.fields[field].menu
    seen = set(sources)
    for _ in range(2):
        new = set(_edits(task, sources)) - seen
        shuffled = sorted(new, key=lambda text: sha256(f"{seed} {text}".encode()).digest())
        yield from shuffled
        sources, seen = shuffled[:_MOST_EDITED_TWICE], seen | new


def _edits(task: VisibleTask, fragments: Iterable[str]) -> Iterator[str]:
    """Yield all that is one edit away from any of `fragments`."""
    language, used = language_of(task.old), defaultdict(set)
    groups, fold = _groups(language), str.lower if language == "sqlite" else str
    for text in task.template, *(text for field in task.fields.values() for text in field.menu):
        for owner, attribute in _ATTRIBUTE.findall(text):
            used[owner].add(attribute)

    def replacements(kind: str | None, text: str, before: str) -> set[str]:
        if kind == "integer":
            return {str(n) for n in (int(text) - 1, int(text) + 1, 2 * int(text), 0) if n >= 0}
        if kind == "word" and before.endswith("."):
            owner = re.split(r"[^\w$]", before[:-1])[-1]
            return groups["attributes"].get(text, set()) | used[owner]
        return groups["names"].get(text, set()) | groups["operators"].get(text, set())

    for fragment in fragments:
        for token in _TOKEN.finditer(fragment):
            before, text, after = fragment[: token.start()], fold(token[0]), fragment[token.end() :]
            others = replacements(token.lastgroup, text, before)
            yield from (before + other + after for other in others if fold(other) != text)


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
