"""Reading a file's bytes and its text, and suggesting a name when one is misspelled."""

import difflib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ledger import InputError, LimitError, limits

_MARKED = "utf-8-sig", "utf-16", "utf-32"  # the codecs that a byte order mark selects
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "gzip-compressed",
    b"PAR1": "a Parquet file",
}


@contextmanager
def errors_at(place: object, caught: type[Exception] = InputError) -> Iterator[None]:
    """Raise a `caught` error again as an InputError that begins with its place."""
    try:
        yield
    except LimitError as error:
        raise type(error)(f"{place}: {error}") from None
    except caught as error:
        raise InputError(f"{place}: {error}") from None


def read_bytes(path: Path, name: str | None = None) -> bytes:
    """Return a file's bytes. Errors call the file `name`."""
    name = name or str(path)
    try:
        if not path.is_file():
            siblings = path.parent.iterdir() if path.parent.is_dir() else ()
            cause = "is not a file" if path.exists() else "does not exist"
            raise InputError(f"{name} {cause}{suggest(path.name, (p.name for p in siblings))}")
        if (size := path.stat().st_size) > limits.BLOB_BYTES:
            raise InputError(f"{name} has {size:,} bytes, and the limit is {limits.BLOB_BYTES:,}")
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}") from None


def decode(name: str, content: bytes, encoding: str | None = None) -> str:
    """Return a file's text, with no byte order mark and with every line ending as a newline."""
    return with_newlines(decode_exactly(name, content, encoding))


def decode_exactly(name: str, content: bytes, encoding: str | None, remedy: str = "") -> str:
    """Return a file's text with its own line endings. A byte order mark overrides `encoding`."""
    for magic, what in _NOT_TEXT.items():
        if content.startswith(magic):
            raise InputError(f"{name} is {what}; save it as plain text, such as CSV in UTF-8")
    detected = json.detect_encoding(content)
    codec = encoding if encoding and detected not in _MARKED else detected
    try:
        text = content.decode(codec)
        text.encode()  # codecs such as UTF-7 can give lone surrogates
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: the byte {error.object[error.start]:#04x} is not "
            f"{codec.upper()}; save the file as UTF-8{remedy}"
        ) from None
    except LookupError:
        raise InputError(f"{name}: there is no text encoding called {codec!r}") from None
    except ValueError:
        raise InputError(f"{name} cannot be read as {codec!r}; save the file as UTF-8") from None
    return text.lstrip("\ufeff")


def with_newlines(text: str) -> str:
    """Return the text with each CRLF and each lone CR as a newline."""
    return text.replace("\r\n", "\n").replace("\r", "\n")


def suggest(word: str, known: Iterable[str]) -> str:
    """Return a question to append to a message, if `word` is close to a known one."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[close[0]]!r}?" if close else ""


def choices(word: str, known: Iterable[str]) -> str:
    """Return the question of `suggest`, or a list of the known words if none is close."""
    names = list(known)
    listed = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    return suggest(word, names) or (f"; expected one of: {listed}" if names else "")
