"""The reader of JSON that people supply. Its errors name the line and the cause."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from ledger import InputError
from ledger.stages.inputs.text import decode
from ledger.strictjson import Json

_UNFINISHED = re.compile(r"[-+.\w\\]{0,9}\s*")  # what is left of a number, a word or an escape


class JsonSyntaxError(InputError):
    """Text that is not JSON at all, as opposed to JSON that holds something we refuse."""


@dataclass(frozen=True)
class JsonValue:
    """One of several values in a text, with its first line and its spelling there."""

    value: Json
    line: int
    source: str


def _without_repeats(pairs: list[tuple[str, Json]]) -> dict[str, Json]:
    if len(unique := dict(pairs)) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise InputError(f"the key {key!r:.80} appears twice in one object")
    return unique


def bounded_integer(digits: str) -> int:
    """Return an integer, or 10**4000 for one of over 4,000 digits, which Python may not read.

    No event can hold that number, so it is refused later, where its row and column are known.
    """
    return int(digits) if len(digits.lstrip("+-")) <= 4000 else 10**4000


STANDARD = json.JSONDecoder()
UNIQUE_KEYS = json.JSONDecoder(object_pairs_hook=_without_repeats)
ANY_INTEGER = json.JSONDecoder(parse_int=bounded_integer)
ROWS = json.JSONDecoder(object_pairs_hook=_without_repeats, parse_int=bounded_integer)


def read_json(name: str, content: bytes) -> Json:
    """Return the one value in a file."""
    return parse_json(name, decode(name, content))


def parse_json(name: str, text: str, decoder: json.JSONDecoder = STANDARD, line: int = 1) -> Json:
    """Return the one value in a text that starts at `line` of the file `name`."""
    try:
        return decoder.decode(text)
    except (InputError, ValueError, RecursionError) as error:
        raise _explain(error, name, line, line) from None


def split_json(
    name: str, text: str, decoder: json.JSONDecoder, first_line: int = 1, separator: str = ""
) -> Iterator[JsonValue]:
    """Yield each value in a text. One may take several lines, as `jq` prints them."""
    # A file that was joined from several has their byte order marks between its values.
    next_value = re.compile(rf"[^\s\ufeff{separator}]")
    start, end, line = 0, 0, first_line
    while found := next_value.search(text, end):
        line += text.count("\n", start, found.start())
        start = found.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except (InputError, ValueError, RecursionError) as error:
            raise _explain(error, name, first_line, line) from None
        yield JsonValue(value, line, text[start:end])


def _explain(error: Exception, name: str, first_line: int, value_line: int) -> InputError:
    """Return the error to show. An empty `name` leaves it to the caller to name the file."""
    place = f"{name}, line" if name else "line"
    match error:
        case json.JSONDecodeError(msg=reason, doc=text, pos=position):
            stop = json.JSONDecodeError(reason, text, min(position, len(text.rstrip())))
            line = first_line + stop.lineno - 1
            at_end = reason != "Extra data" and position and _UNFINISHED.fullmatch(text, position)
            cut_off = at_end or reason.startswith("Unterminated")
            cause = "the JSON is cut off" if cut_off else f"not JSON ({reason.removesuffix(' at')})"
            if first_line < value_line < line:
                cause += f", in the value that starts at line {value_line}"
            return JsonSyntaxError(f"{place} {line}, column {stop.colno}: {cause}")
        case InputError():  # from one of the decoder's hooks
            cause = str(error)
        case RecursionError():
            cause = "the JSON is nested too deeply"
        case _:
            cause = "an integer of over 4,000 digits is too long; write it as text"
    return InputError(f"{place} {value_line}: {cause}")


def json_object(value: Json, place: str) -> dict[str, Json]:
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected a JSON object, found {value!r:.60}")
    return value
