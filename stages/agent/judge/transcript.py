"""A run as the judge reads it: JSON lines, in parts that fit a request.

The run's text is only ever inside JSON strings, so it cannot start a line of its own.
"""

import json
import re
from dataclasses import dataclass

from ledger import InputError, strictjson
from ledger.stages.agent.findings import steps_in_words
from ledger.stages.agent.trajectory import Step, Trajectory
from ledger.strictjson import Json

LEAST_ROOM = 4000  # a fifth of it holds a step of which every text is cut to nothing
_OVERLAP = 3  # steps, at most
_OUTLINE_WIDTHS = (400, 200, 100, 50, 24)
# What json.dumps leaves as it is, though it ends a line or has no UTF-8 form.
_UNSAFE = re.compile("[\x85\u2028\u2029\ud800-\udfff]")
_ESCAPES = re.compile(r'(?:\\["\\/bfnrt]|\\u[0-9a-fA-F]{4})+')


@dataclass(frozen=True)
class TranscriptPart:
    text: str
    steps: range
    outlined: list[int]


def transcribe(run: Trajectory, room: int) -> tuple[list[TranscriptPart], list[str]]:
    """Split the run into parts of at most `room` characters, with notes on what was shortened or
    split. Neighbouring steps share a part."""
    length = _json_line({"total_steps": len(run.steps)})
    records = [_record(run, number) for number in range(1, len(run.steps) + 1)]
    opening = _json_line({"task": run.statement}) + length
    lines = [_json_line(record | {"arguments": _parsed(record["arguments"])}) for record in records]
    notes = []
    if _size([opening, *lines]) > room:
        most = room // 5
        if len(opening) > most:
            opening = _fitted({"task": run.statement}, most - len(length)) + length
            notes.append("the statement was shortened")
        if long := [number for number, line in enumerate(lines, 1) if len(line) > most]:
            for number in long:
                lines[number - 1] = _fitted(records[number - 1], most)
            notes.append(f"shortened in the middle: {steps_in_words(long, 10)}")
    if _size([opening, *lines]) <= room:
        return [TranscriptPart("".join([opening, *lines]), range(1, len(lines) + 1), [])], notes
    parts = _split(run, opening, lines, room)
    notes.append(f"read in {len(parts)} overlapping parts, with earlier steps only in outline")
    if lost := max(part.steps.start - 1 - len(part.outlined) for part in parts):
        notes.append(f"an outline had no room for up to {lost} of the earlier steps")
    return parts, notes


def texts(run: Trajectory, number: int) -> list[str]:
    """Return the texts of a step that the judge may quote."""
    step = run.steps[number - 1]
    found = [step.said, step.arguments, step.command or "", step.result or ""]
    if isinstance(arguments := _parsed(step.arguments), dict | list):
        found += [_json_line(arguments), unescaped(step.arguments)]
    return [*found, run.closing] if number == len(run.steps) else found


def unescaped(text: str) -> str:
    return _ESCAPES.sub(lambda found: json.loads(f'"{found[0]}"'), text)


def _split(run: Trajectory, opening: str, lines: list[str], room: int) -> list[TranscriptPart]:
    # The opening, the overlap and the next step take at most a fifth each, and the outline a
    # third, so each part gets further than the one before.
    outlines = [
        [_outline_line(number, step, width) for number, step in enumerate(run.steps, 1)]
        for width in _OUTLINE_WIDTHS
    ]
    parts, start = [], 0
    while True:
        outline, outlined = _outline(outlines, start, room // 3)
        end, left = start, room - len(opening) - len(outline)
        while end < len(lines) and len(lines[end]) <= left:
            end, left = end + 1, left - len(lines[end])
        text = "".join([opening, outline, *lines[start:end]])
        parts.append(TranscriptPart(text, range(start + 1, end + 1), outlined))
        if end == len(lines):
            return parts
        starts = range(max(start + 1, end - _OVERLAP), end)
        start = next(index for index in starts if _size(lines[index:end]) <= room // 5)


def _outline(outlines: list[list[str]], count: int, room: int) -> tuple[str, list[int]]:
    """Return the widest outline of `count` steps that fits, or both ends of the narrowest."""
    for lines in outlines:
        if _size(lines[:count]) <= room:
            return "".join(lines[:count]), list(range(1, count + 1))
    lines, kept = outlines[-1][:count], 0
    room -= len(_json_line({"not_outlined": [count, count]}))
    while (room := room - len(lines[kept]) - len(lines[-1 - kept])) >= 0:
        kept += 1
    gap = _json_line({"not_outlined": [kept + 1, count - kept]})
    numbers = [*range(1, kept + 1), *range(count - kept + 1, count + 1)]
    return "".join([*lines[:kept], gap, *lines[count - kept :]]), numbers


def _outline_line(number: int, step: Step, width: int) -> str:
    call = step.command or f"{step.tool} {' '.join(step.paths) or step.arguments}"
    fields = (" ".join(text.split()) for text in (step.said, call, step.result or ""))
    return _json_line([number, *(_cut(text, width, "…") for text in fields)])


def _record(run: Trajectory, number: int) -> dict[str, Json]:
    step = run.steps[number - 1]
    record = {
        "step": number,
        "said": step.said or None,
        "tool": step.tool,
        "arguments": step.arguments,
        "ran": None if step.ran else False,
        "exit": None if step.exit is None else str(step.exit),  # as text, it can be cut too
        "result": step.result,
        "said_after": run.closing if run.closing and number == len(run.steps) else None,
    }
    return {key: value for key, value in record.items() if value is not None}


def _parsed(arguments: str) -> Json:
    """Decode the arguments if they are JSON, to spare the judge a second layer of escapes."""
    try:
        return strictjson.plain(json.loads(arguments), "arguments")
    except (ValueError, RecursionError, InputError):
        return arguments


def _fitted(record: dict[str, Json], room: int) -> str:
    """Return the record as a line, with its longest texts cut equally so that it fits."""

    def cut_to(keep: int) -> str:
        cut = {
            key: _cut(value, keep, f"[… {len(value) - keep} characters cut …]")
            for key, value in record.items()
            if isinstance(value, str)
        }
        return _json_line(record | cut | {"shortened": True})

    fits, too_long = 0, room
    while too_long - fits > 1:
        middle = (fits + too_long) // 2
        fits, too_long = (middle, too_long) if len(cut_to(middle)) <= room else (fits, middle)
    return cut_to(fits)


def _cut(text: str, keep: int, marker: str) -> str:
    if len(text) <= keep:
        return text
    return text[: keep - keep // 2] + marker + text[len(text) - keep // 2 :]


def _json_line(value: Json) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return _UNSAFE.sub(lambda found: f"\\u{ord(found[0]):04x}", text) + "\n"


def _size(lines: list[str]) -> int:
    return sum(map(len, lines))
