"""Taking a model's reasoning off its reply. The log keeps it, and no scorer sees it."""

import re

# Part of version 2 of every scorer, and of math@1 and code@1.
_TAG = re.compile(r"<(/?)think(?:ing)?>|\[(/?)THINK\]")
_BLANK_START = re.compile(r"\s*\n|[ \t]*")  # keeps the indentation of a line of code


def without_reasoning(text: str) -> str:
    """Return the text outside `<think>` blocks.

    A block that is never closed runs to the end. One that is never opened runs from the start,
    since a chat template may put the opening tag in the prompt.
    """
    kept: list[str] = []
    start, inside = 0, False
    for tag in _TAG.finditer(text):
        closes = bool(tag[1] or tag[2])
        if closes and not inside:
            kept.clear()
        elif not inside:
            kept.append(text[start : tag.start()])
        start, inside = tag.end(), not closes
    if not start:
        return text
    answer = "".join(kept) + ("" if inside else text[start:])
    return _BLANK_START.sub("", answer, count=1)
