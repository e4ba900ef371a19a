"""From a file's bytes to JSON values, one line at a time if the file is JSON Lines."""

import codecs
import io
import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import BinaryIO

import msgspec

from ledger import InputError, limits
from ledger.stages.inputs.text import decode
from ledger.strictjson import Json

_decode = msgspec.json.Decoder().decode
_OPENING = re.compile(r'\s*(\[\s*){0,2}\{\s*("|\}|$)|\s*\[\s*$')
_UNFINISHED = re.compile(r"[-+.\w\\]{0,9}\s*")  # what is left of a number, a word or an escape
_NOT_TEXT = {b"\x1f\x8b": "gzip", b"\x28\xb5\x2f\xfd": "zstd"}


class BrokenJsonError(InputError, ValueError):
    """Says what is wrong and where, but not in which file."""


@dataclass(frozen=True)
class JsonRow:
    line: int  # 0 if the value is the whole file
    value: Json = None
    broken: str | None = None


def looks_like_json(head: bytes) -> bool:
    return bool(_OPENING.match(head.decode(_codec(head), "ignore")))


def parse(content: bytes, line: int = 1) -> Json:
    """The value, with null for NaN and the infinities, and `?` for a lone surrogate."""
    try:
        return _decode(content)
    except (ValueError, RecursionError):
        return _parse_leniently(content, line)


def embedded(source: str) -> Json:
    """The JSON value that a string holds, or None."""
    try:
        return _decode(source)
    except (ValueError, RecursionError):
        if not source.lstrip().startswith(("{", "[")):
            return None
    try:
        return _parse_leniently(source.encode(), 1)
    except BrokenJsonError:
        return None


def rows(stream: BinaryIO, head: bytes) -> Iterator[JsonRow]:
    """Each value in a file that starts with `head`. There is at least one, if only a broken one."""
    for magic, method in _NOT_TEXT.items():
        if head.startswith(magic):
            raise InputError(f"is compressed with {method}; decompress it first")
    if (codec := _codec(head)) == "utf-8-sig":
        stream.read(3)
    elif codec != "utf-8":
        stream = io.BytesIO(decode("the file", _bounded(stream.read(), 1), codec).encode())
    elif b"\0" in head:
        raise InputError("is a binary file; expected JSON, JSON Lines or an Inspect .eval")
    start = stream.tell()
    lines = _lines(stream)
    first = list(islice(lines, 3))
    if not first:
        raise InputError("is empty")
    if len(first) == 1:
        yield JsonRow(0, parse(first[0][1], first[0][0]))
    elif _is_json_lines([content for _, content in first]):
        for number, content in chain(first, lines):
            try:
                yield JsonRow(number, parse(content, number))
            except BrokenJsonError as error:
                yield JsonRow(number, broken=str(error))
    else:
        size = stream.seek(0, io.SEEK_END) - start
        stream.seek(start)
        yield JsonRow(0, parse(_bounded(stream.read(min(size, limits.BLOB_BYTES + 1)), 1)))


def _codec(head: bytes) -> str:
    codec = json.detect_encoding(head)
    marked = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    # Binary files have NULs too, but not beside an opening bracket.
    return (
        codec if marked or codec == "utf-8-sig" or head.strip(b"\0 \r\n")[:1] in b"{[" else "utf-8"
    )


def _lines(stream: BinaryIO) -> Iterator[tuple[int, bytes]]:
    number = 0
    while content := stream.readline(limits.BLOB_BYTES + 1):
        number += 1
        if not content.isspace():
            yield number, _bounded(content, number)


def _bounded(content: bytes, line: int) -> bytes:
    if len(content) > limits.BLOB_BYTES:
        raise InputError(f"line {line}: a value is over the limit of {limits.BLOB_BYTES:,} bytes")
    return content


def _is_json_lines(first: list[bytes]) -> bool:
    """Judged by more than one line, since the first may be the one that is damaged."""
    ends = [line[:80].lstrip()[:1] + line[-80:].rstrip()[-1:] for line in first]
    if ends[0] in (b"{}", b"[]"):
        return True
    opens = ends[0] in (b"{{", b"[[", b"{[", b"[{", b"[,")
    return not opens and any(line.startswith(b"{") for line in first[1:]) and b"{}" in ends


def _parse_leniently(content: bytes, line: int) -> Json:
    """The standard parser accepts more, and says where it stopped."""
    try:
        source = content.decode().lstrip("\ufeff")
        value = json.loads(source, parse_constant=lambda _: None, parse_float=_finite)
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    except UnicodeDecodeError as error:
        line += content.count(b"\n", 0, error.start)
        cause = f"the byte {content[error.start]:#04x} is not UTF-8; save the file as UTF-8"
        if error.reason == "unexpected end of data":
            cause = "the JSON is cut off"
        raise BrokenJsonError(f"line {line}: {cause}") from None
    except json.JSONDecodeError as error:
        raise BrokenJsonError(_explain(error, line)) from None
    except RecursionError:
        raise BrokenJsonError(f"line {line}: the JSON is nested too deeply") from None
    except ValueError:
        raise BrokenJsonError(f"line {line}: the JSON holds a number that is too long") from None


def _explain(error: json.JSONDecodeError, line: int) -> str:
    end = len(error.doc.rstrip())
    stopped = json.JSONDecodeError(error.msg, error.doc, min(error.pos, end))
    place = f"line {line + stopped.lineno - 1}, column {stopped.colno}"
    at_end = error.msg != "Extra data" and _UNFINISHED.fullmatch(error.doc, error.pos)
    if error.msg.startswith("Unterminated") or (at_end and error.pos):
        return f"{place}: the JSON is cut off"
    return f"{place}: not JSON ({error.msg.removesuffix(' at')})"


def _finite(digits: str) -> float | None:
    return number if math.isfinite(number := float(digits)) else None
