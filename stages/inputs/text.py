"""From a file's bytes to its text, without guessing."""

import codecs
import difflib
from collections.abc import Iterable
from pathlib import Path

from ledger import InputError, limits

# UTF-32 first: its little-endian mark begins with UTF-16's.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_NOT_TEXT = {
    b"PK\x03\x04": "a spreadsheet or zip archive",
    b"\xd0\xcf\x11\xe0": "an Excel workbook",
    b"\x1f\x8b": "gzip-compressed",
    b"PAR1": "a Parquet file",
}


def read_bytes(path: Path, name: str | None = None) -> bytes:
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


def decode(name: str, content: bytes, encoding: str | None = None, remedy: str = "") -> str:
    """The text, with no byte order mark and with every line ending as a newline."""
    for magic, what in _NOT_TEXT.items():
        if content.startswith(magic):
            raise InputError(f"{name} is {what}; save it as plain text, such as CSV in UTF-8")
    marked = next((codec for mark, codec in _MARKS if content.startswith(mark)), None)
    codec = marked or encoding or _unmarked(content)
    try:
        text = content.decode(codec)
        text.encode()  # codecs such as UTF-7 can give lone surrogates
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise InputError(
            f"{name}, line {line}: the byte {content[error.start]:#04x} is not {codec.upper()}; "
            f"save the file as UTF-8{remedy}"
        ) from None
    except LookupError:
        raise InputError(f"{name}: there is no text encoding called {codec!r}") from None
    except ValueError:
        raise InputError(f"{name} cannot be read as {codec!r}; save the file as UTF-8") from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")


def suggest(word: str, known: Iterable[str]) -> str:
    """A question to append to a message, if `word` is close to a known one."""
    by_folded = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_folded, n=1)
    return f"; did you mean {by_folded[close[0]]!r}?" if close else ""


def choices(word: str, known: Iterable[str]) -> str:
    """As `suggest`, but lists what is known when nothing is close."""
    names = list(known)
    listed = ", ".join(names[:20]) + (", …" if len(names) > 20 else "")
    return suggest(word, names) or (f"; expected one of: {listed}" if names else "")


def _unmarked(content: bytes) -> str:
    """UTF-16 without a mark shows in the NUL beside each ASCII character."""
    start = content[:4]
    if len(start) == 4 and start[1::2] == b"\0\0" and all(start[::2]):
        return "utf-16-le"
    if len(start) == 4 and start[::2] == b"\0\0" and all(start[1::2]):
        return "utf-16-be"
    return "utf-8"
