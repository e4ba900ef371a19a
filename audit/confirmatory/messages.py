"""Doubts and caveats in the words of `messages.toml`."""

import tomllib
from collections.abc import Collection
from pathlib import Path

from ledger.audit.verdicts.results import Caveat

_TABLES = tomllib.loads(Path(__file__).with_name("messages.toml").read_text("utf-8"))
MESSAGES: dict[str, str] = {code: text for t in _TABLES.values() for code, text in t.items()}


def say(code: str, **facts: object) -> Caveat:
    """Return the message that has this code, with the facts filled in."""
    return Caveat(code, MESSAGES[code].format(**facts))


def stages(names: Collection[str]) -> str:
    return f"stage{'s' * (len(names) > 1)} {', '.join(names)}"
