"""How far a compressed table may expand, and gzip read within that bound."""

import gzip
import io
import zlib

from ledger import InputError, limits

GZIP = b"\x1f\x8b"

# Published benchmarks expand three- to twentyfold. Any file may reach the floor.
FLOOR_BYTES = 64 << 20
RATIO = 200
MOST_LINES = 5_000_000  # or rows; each costs far more memory than its bytes do
MOST_CELLS = 50_000_000


def most_bytes(content: bytes) -> int:
    """Return the size to which a compressed file may expand."""
    return min(limits.BLOB_BYTES, max(FLOOR_BYTES, RATIO * len(content)))


def require_within(name: str, found: int, limit: int, unit: str) -> None:
    if found > limit:
        raise InputError(
            f"{name} expands to more than {limit:,} {unit}, which is the limit; "
            "split it, or save it without compression as CSV or JSON Lines"
        )


def gunzip(name: str, content: bytes) -> bytes:
    """Return what a gzip file holds. It stops at the limit, whatever size the file states."""
    output, lines = io.BytesIO(), 0
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(content)) as stream:
            while chunk := stream.read(1 << 20):
                output.write(chunk)
                lines += max(chunk.count(b"\n"), chunk.count(b"\r"))
                require_within(name, output.tell(), most_bytes(content), "bytes")
                require_within(name, lines, MOST_LINES, "lines")
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"{name} is a damaged gzip file ({error}); download it again") from None
    return output.getvalue()
