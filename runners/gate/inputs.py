"""A file of inputs: JSON Lines, or one JSON array. Each value keeps its author's spelling."""

import json
import re
from itertools import pairwise
from pathlib import Path

from ledger import InputError
from ledger.runners.progress import Progress
from ledger.stages.gate.comparison import Input
from ledger.stages.inputs.json_text import split_json
from ledger.stages.inputs.text import decode, read_bytes

_LINE_BREAK = re.compile(r"[ \t]*\n[ \t\n]*")  # never inside a JSON string
_EXPECTED = "expected one JSON value on each line, or one JSON array of them"


def _refuse(constant: str) -> None:
    raise InputError(f"{constant} is not JSON")


# Only the spelling of each value matters, so numbers of any length stay text.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse)


def read_inputs(path: Path, progress: Progress) -> list[Input]:
    """Return the inputs in a file, each on one line and named by where it stands."""
    name = str(path)
    # An empty line may hold any kind of space, and a file joined from several has their marks.
    text = re.sub(r"(?m)^\ufeff|^[^\S\n]+$", "", decode(name, read_bytes(path)))
    try:
        values = list(split_json(name, text, _DECODER))
    except InputError as error:
        raise InputError(f"{error}; {_EXPECTED}") from None
    for before, after in pairwise(values):
        if before.line + before.source.count("\n") == after.line:
            raise InputError(f"{name}, line {after.line}: more follows the value; {_EXPECTED}")
    if len(values) == 1 and isinstance((array := values[0]).value, list):
        if path.suffix.lower() not in (".jsonl", ".ndjson") or "\n" in array.source:
            values = list(split_json(name, array.source[1:-1], _DECODER, array.line, ","))
        else:
            progress.note(
                f"warning: the only line of {path} is taken as one input; "
                "if it is an array of inputs, give the file the ending .json"
            )
    if not values:
        raise InputError(f"{path} holds no input; write one JSON value on each line")
    by_line = len({value.line for value in values}) == len(values)
    return [
        Input(f"line {v.line}" if by_line else f"element {number}", _LINE_BREAK.sub(" ", v.source))
        for number, v in enumerate(values, 1)
    ]
