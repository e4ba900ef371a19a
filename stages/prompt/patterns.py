"""Matching the regular expressions that designs and items give."""

import re


def has_match(pattern: str, text: str, *, ignore_case: bool = False) -> bool:
    """Raises ValueError if `pattern` is no regular expression."""
    try:
        return bool(re.search(pattern, text, re.IGNORECASE if ignore_case else 0))
    except re.error as error:
        raise ValueError(f"it is not a regular expression: {error}") from None


def last_match(pattern: str, text: str) -> str | None:
    """Return the last match, or its first group if the pattern has any."""
    matches = list(re.finditer(pattern, text))
    return matches[-1][min(1, matches[-1].re.groups)] if matches else None
