"""Why a target that its scorer accepts could still never score. `ledger check` warns of these."""

import re

from ledger.stages.prompt.letters import letter_of
from ledger.stages.prompt.patterns import has_match
from ledger.stages.prompt.protocol import PromptProtocol
from ledger.stages.prompt.reasoning import without_reasoning

_OPTION = re.compile(r"^[ \t]*+[(*]{0,3}([A-Z])[).:]|\(([A-Z])\)", re.MULTILINE)
_PRINTED_LIST = re.compile(r"\[(['\"]).*\1, ?['\"].*\]")
# A pattern's first group, if it holds no other and no flag stands before it.
_FIRST_GROUP = re.compile(r"(?:\\.|[^\\(])*+\((?!\?)((?:\\.|[^\\()])*+)\)")


def why_unscorable(
    protocol: PromptProtocol, target: str, prompt: str, max_tokens: int | None
) -> str | None:
    """Return the reason as a clause that follows the target, or None if there is none."""
    scorer = protocol.scorer_name
    if scorer == "choice":
        offered = {one or other for one, other in _OPTION.findall(prompt)}
        if {"A", "B"} <= offered and letter_of(target) not in offered:
            return "is not among the options in the prompt"
    if scorer not in ("exact", "contains"):
        return None
    if "\n####" in target:
        return "is a worked solution; take the part after #### with [items.derive]"
    if without_reasoning(target) != target:
        return "has a tag that is taken off every reply as reasoning"
    if max_tokens and len(target.split()) > max_tokens:
        return f"has more words than max_tokens = {max_tokens} allows"
    if _PRINTED_LIST.fullmatch(target[:1000]) and not (protocol.schema_file or protocol.tools):
        return "is one text that spells a list; several right answers need a list in a JSON file"
    if scorer == "exact" and protocol.extract and not _can_capture(protocol.extract, target):
        return "is not a text that the pattern in `extract` can capture"
    return None


def _can_capture(pattern: str, target: str) -> bool:
    if not (group := _FIRST_GROUP.match(pattern)):
        return True
    try:
        return has_match(rf"\A(?:{group[1]})\Z", target, ignore_case=True)
    except ValueError:  # the bracket was inside a character class
        return True
