"""A file of inputs: JSON Lines, or one JSON array. Each value keeps its author's spelling."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

from ledger import InputError
from ledger.runners.progress import Progress
from ledger.stages.gate.comparison import Input
from ledger.stages.inputs.text import decode, read_bytes

_GAP = re.compile(r"[ \t\n]*")
_GAP_IN_ARRAY = re.compile(r"[ \t\n,]*")
_LINE_BREAK = re.compile(r"[ \t]*\n[ \t\n]*")  # never inside a JSON string


def read_inputs(path: Path, progress: Progress) -> list[Input]:
    # An empty line may hold any kind of space, and a file joined from several has their marks.
    text = re.sub(r"(?m)^\ufeff|^[^\S\n]+$", "", decode(str(path), read_bytes(path)))
    spans = list(_values(str(path), text))
    if len(spans) == 1 and text[spans[0][0]] == "[":
        start, end = spans[0]
        if path.suffix.lower() not in (".jsonl", ".ndjson") or "\n" in text[start:end]:
            spans = list(_elements(text, start, end))
        else:
            progress.note(
                f"warning: the only line of {path} is taken as one input; "
                "if it is an array of inputs, give the file the ending .json"
            )
    if not spans:
        raise InputError(f"{path} holds no input; write one JSON value on each line")
    lines, line, counted = [], 1, 0
    for start, _ in spans:
        line, counted = line + text.count("\n", counted, start), start
        lines.append(line)
    word, numbers = ("line", lines) if len(set(lines)) == len(lines) else ("element", [])
    return [
        Input(f"{word} {number}", _LINE_BREAK.sub(" ", text[start:end]))
        for number, (start, end) in zip(numbers or range(1, len(spans) + 1), spans, strict=True)
    ]


def _refuse(constant: str) -> None:
    raise ValueError(f"{constant} is not JSON")


# Only the extent of each value matters, so numbers of any length stay text.
_scan = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=_refuse).raw_decode


def _skip(gap: re.Pattern[str], text: str, position: int) -> int:
    match = gap.match(text, position)
    return match.end() if match else position


def _values(name: str, text: str) -> Iterator[tuple[int, int]]:
    """Where each value starts and ends. One may take several lines, as `jq` prints them."""
    end = 0
    while (start := _skip(_GAP, text, end)) < len(text):
        try:
            if end and "\n" not in text[end:start]:
                raise json.JSONDecodeError("More follows the value", text, start)
            _, end = _scan(text, start)
        except (ValueError, RecursionError) as error:
            line = text.count("\n", 0, start) + 1
            cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
            if isinstance(error, json.JSONDecodeError):
                elsewhere = f"line {error.lineno}, " * (error.lineno != line)
                cause = f"{error.msg.removesuffix(' at')} at {elsewhere}column {error.colno}"
            raise InputError(
                f"{name}, line {line}: {cause}; expected one JSON value on each line, "
                "or one JSON array of them"
            ) from None
        yield start, end


def _elements(text: str, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The same for the elements of an array that is known to be valid."""
    position = start + 1
    while (first := _skip(_GAP_IN_ARRAY, text, position)) < end - 1:
        _, position = _scan(text, first)
        yield first, position
