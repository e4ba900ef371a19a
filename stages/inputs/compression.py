"""How far a compressed table may expand, and gzip read within that bound."""

import gzip
import io
import zlib

from ledger import InputError, limits

GZIP = b"\x1f\x8b"
ZIP = b"PK\x03\x04"


def require_bytes(name: str, size: int, packed: bytes) -> None:
    """Refuse a file that expands to `size`, if that is large and out of proportion to its own."""
    if size > limits.BLOB_BYTES:
        raise InputError(f"{name} expands to more than {limits.BLOB_BYTES:,} bytes; split it")
    if size > limits.BUNDLE_RATIO * len(packed):
        _require(name, size, limits.TABLE_BYTES, "bytes")


def require_cells(name: str, count: int, unit: str = "cells") -> None:
    """Refuse too many cells, rows or lines. Each costs far more memory than its bytes do."""
    _require(name, count, limits.TABLE_CELLS, unit)


def _require(name: str, amount: int, limit: limits.Limit, unit: str) -> None:
    if amount > limit.value:
        raise limit.refusal(f"{name} expands to more than {limit.value:,} {unit}")


def gunzip(name: str, content: bytes) -> bytes:
    """Return what a gzip file holds. It stops at the limit, whatever size the file states."""
    output, lines = io.BytesIO(), 0
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            while chunk := stream.read(1 << 20):
                output.write(chunk)
                lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
                require_bytes(name, output.tell(), content)
                require_cells(name, lines, "lines")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file ({error}); download it again") from None
    return output.getvalue()
