"""Adding to a file of regression inputs. What it already holds is never rewritten."""

import fcntl
import json
import os
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path

from ledger import InputError
from ledger.stages.inputs.text import read_bytes
from ledger.stages.repair.contract import same
from ledger.strictjson import Json


def check_file(path: Path) -> None:
    """Raise unless lines can be added, so that no call is spent on inputs with nowhere to go."""
    # Under another name, a file whose only input is an array would be read as many inputs.
    if path.suffix.lower() not in (".jsonl", ".ndjson"):
        raise InputError(f"--save-inputs {path}: expected a name that ends in .jsonl or .ndjson")
    if not os.access(path if path.exists() else path.parent, os.W_OK):
        raise InputError(f"--save-inputs {path}: it is read-only, or its folder does not exist")
    if path.exists():
        _held(path, read_bytes(path))


def save(path: Path, texts: Sequence[str]) -> int:
    """Append those of the distinct `texts` that the file lacks, and return how many."""
    if not texts:
        return 0
    try:
        with path.open("a+b", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            file.seek(0)
            content = file.read()
            held = _held(path, content)
            new = [text for text in texts if not any(same(_value(text), old) for old in held)]
            gap = "\n" if new and content and not content.endswith(b"\n") else ""
            rest = (gap + "".join(f"{text}\n" for text in new)).encode()
            try:
                while rest:
                    rest = rest[file.write(rest) :]
                os.fsync(file.fileno())
            except BaseException:
                file.truncate(len(content))  # half a line would make the whole file unreadable
                raise
    except OSError as error:
        raise InputError(f"--save-inputs {path}: {error.strerror}; nothing was added") from None
    return len(new)


def _held(path: Path, content: bytes) -> list[Json]:
    values = []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            if text := line.decode("utf-8-sig").strip():
                values.append(_value(text))
        except (ValueError, RecursionError):
            raise InputError(
                f"--save-inputs {path}, line {number}: inputs are added only to UTF-8 with one "
                "JSON value on each line; name another file"
            ) from None
    return values


def _value(text: str) -> Json:
    return json.loads(text, parse_int=Decimal)  # of any length
