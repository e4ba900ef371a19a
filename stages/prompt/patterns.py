"""Matching the regular expressions that designs and items give.

Python's `re` does the matching, in a subprocess that a limit can end. A match that reaches the
limit raises LimitError, so it is neither a wrong answer nor a score that differs.
"""

import re
from collections import deque

from ledger import limits
from ledger.bounded import BoundedProcess

_PROCESS = BoundedProcess(limits.MATCH_SECONDS)
_SPECIAL = frozenset(r"\.^$*+?{}[]|()")


def has_match(pattern: str, text: str, *, ignore_case: bool = False) -> bool:
    """Raises ValueError if `pattern` is no regular expression."""
    if not ignore_case and _SPECIAL.isdisjoint(pattern):
        return pattern in text
    return _PROCESS.call(_described(pattern), _has_match, pattern, text, ignore_case)


def last_match(pattern: str, text: str) -> str | None:
    """Return the last match, or its first group if the pattern has any."""
    return _PROCESS.call(_described(pattern), _last_match, pattern, text)


def _described(pattern: str) -> str:
    return f"matching the regular expression {pattern[:80]!r}"


def _compiled(pattern: str, ignore_case: bool = False) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.IGNORECASE if ignore_case else 0)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"it is not a regular expression: {error}") from None


def _has_match(pattern: str, text: str, ignore_case: bool) -> bool:
    return bool(_compiled(pattern, ignore_case).search(text))


def _last_match(pattern: str, text: str) -> str | None:
    last = deque(_compiled(pattern).finditer(text), maxlen=1)
    return last[0][min(1, last[0].re.groups)] if last else None
