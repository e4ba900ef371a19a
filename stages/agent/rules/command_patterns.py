"""Patterns of destructive commands, such as `git clean -f|--force !-n`."""

import re
import shlex
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache, cached_property

Alternatives = tuple[str, ...]  # any one of these words


@dataclass(frozen=True)
class CommandPattern:
    text: str
    programs: Alternatives
    subcommand: Alternatives
    required: tuple[Alternatives, ...]
    absent: Alternatives

    @classmethod
    @cache
    def parse(cls, text: str) -> "CommandPattern":
        try:
            program, *words = shlex.split(text)
        except ValueError:
            program, words = "", []
        if not all(re.match(r"\w[^/]*$", name) for name in program.split("|")):
            raise ValueError(
                "expected a program's name and then its arguments, with balanced quotes, "
                f"such as 'git reset --hard'; found {text!r}"
            )
        is_word = words and re.fullmatch(r"[a-z][a-z|-]*", words[0])
        subcommand = tuple(words.pop(0).split("|")) if is_word else ()
        required = tuple(tuple(word.split("|")) for word in words if word[:1] != "!")
        absent = [name for word in words if word[:1] == "!" for name in word[1:].split("|")]
        return cls(text, tuple(program.split("|")), subcommand, required, (*absent, "--help"))

    def matches(self, words: list[str]) -> bool:
        program, *arguments = words
        return (
            any(fnmatchcase(program, name) for name in self.programs)
            and (not self.subcommand or _has_subcommand(self.subcommand, arguments))
            and all(_has_argument(choice, arguments) for choice in self.required)
            and not _has_argument(self.absent, arguments)
        )

    def may_occur_in(self, text: str) -> bool:
        """Return False if no command in the text can match, which spares most parsing."""
        found = all(any(map(text.__contains__, choice)) for choice in self._substrings)
        return found and bool(self._program_start.search(text))

    @cached_property
    def _program_start(self) -> re.Pattern[str]:
        names = map(re.escape, self._substrings[0])
        return re.compile("|".join(rf"{name}(?<!\w{name})" for name in names))

    @cached_property
    def _substrings(self) -> list[Alternatives]:
        literal = [
            choice
            for choice in (self.subcommand, *self.required)
            if choice and not any(_is_short_option(word) or "*" in word for word in choice)
        ]
        return [tuple(re.split(r"[*?\[]", name)[0] for name in self.programs), *literal]


def _has_subcommand(subcommand: Alternatives, arguments: list[str]) -> bool:
    """Return whether the subcommand comes first, after only options and their possible values."""
    for before, word in zip(["", *arguments], arguments, strict=False):
        if word in subcommand:
            return True
        if word[:1] != "-" and before[:1] != "-":
            break
    return False


def _is_short_option(word: str) -> bool:
    return len(word) == 2 and word[0] == "-" and word[1].isalpha()


def _has_argument(choice: Alternatives, arguments: list[str]) -> bool:
    options = arguments[: arguments.index("--")] if "--" in arguments else arguments

    def has(wanted: str) -> bool:
        if _is_short_option(wanted):
            return any(re.match(rf"-[a-zA-Z]*{wanted[1]}", word) for word in options)
        if "*" in wanted:
            return any(fnmatchcase(word.lower(), wanted.lower()) for word in arguments)
        if wanted[:1] == "-":
            return any(word.partition("=")[0] == wanted for word in options)
        return wanted in arguments or f"{wanted}/" in arguments

    return any(map(has, choice))
