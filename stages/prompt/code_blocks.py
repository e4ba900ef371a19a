"""The Python code in a reply, as code@1 finds it. Nothing here parses or runs it."""

import re

_FENCE = re.compile(r"^([ \t]*+)(?:`{3,}+|~{3,}+)[ \t]*+([\w+-]*+)[^\n`]*+(?:\n|\Z)", re.M)
_PYTHON = "", "python", "python3", "py"
_STATEMENT = (
    r"(?:(?:def|async def|class|import|return|yield|raise|for|while|if|with) |try:|@\w"
    r"|from [\w.]++ import |[\w, ]{1,80}+= )"
)
_CODE_LINE = re.compile(rf"^{_STATEMENT}", re.M)
_NO_STATEMENTS = re.compile(r"(?:[ \t]*+(?:#[^\n]*+)?\n)++")
_INDENTED = re.compile(r"[ \t]++\S")
_DEFINITION = re.compile(r"^(?:def|async def|class) ", re.M)
_OTHER_THAN_IMPORT = re.compile(r"^(?!import |from |#)\S", re.M)


def code_in(reply: str) -> str | None:
    """Return the code of the fenced blocks or, failing those, the reply from its first code on."""
    text = reply.replace("\r\n", "\n").lstrip("\n")
    fences = list(_FENCE.finditer(text))
    # A completion may close a block that the prompt opened.
    if fences and len(fences) % 2 and not fences[0][2] and _starts_as_code(text):
        return text[: fences[0].start()]
    blocks = []
    for opening, closing in zip(fences[::2], [*fences[1::2], None], strict=False):
        lines = text[opening.end() : closing.start() if closing else None].split("\n")
        block = "\n".join(line.removeprefix(opening[1]) for line in lines).rstrip("`")
        if opening[2].lower() in _PYTHON and block.strip():
            blocks.append(block)
    if any(map(_DEFINITION.search, blocks)):  # the others show its use, or its output
        return "\n".join(b for b in blocks if _DEFINITION.search(b) or _only_imports(b))
    if blocks:
        return blocks[0]
    if _starts_as_code(text):
        return text
    return text[line.start() :] if (line := _CODE_LINE.search(text)) else None


def _starts_as_code(text: str) -> bool:
    start = skipped.end() if (skipped := _NO_STATEMENTS.match(text)) else 0
    is_body = _INDENTED.match(text, start) and not _FENCE.match(text, start)
    return bool(is_body or _CODE_LINE.match(text, start))


def _only_imports(block: str) -> bool:
    return block.startswith(("import ", "from ")) and not _OTHER_THAN_IMPORT.search(block)
