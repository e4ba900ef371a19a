"""The text inside compressed files, for whatever searches or compares frozen bytes."""

import html
import io
import json
import zipfile
import zlib

from ledger import InputError
from ledger.stages.inputs.compression import GZIP, ZIP, gunzip, require_bytes
from ledger.stages.inputs.images import image_format
from ledger.stages.inputs.parquet import PARQUET, parquet_records


def unpacked(name: str, content: bytes) -> bytes:
    """Return what a gzip, zip or Parquet file holds, and any other content as it is.

    Raises InputError if the file cannot be read, and LimitError if it expands too far.
    """
    if content.startswith(GZIP):
        content = gunzip(name, content)
    if content.startswith(ZIP):
        return _members(name, content)
    if content.startswith(PARQUET) and content.endswith(PARQUET):
        rows = parquet_records(name, content)
        return "\n".join(
            json.dumps(row, ensure_ascii=False, default=_text) for row in rows
        ).encode()
    return content


def _members(name: str, content: bytes) -> bytes:
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            require_bytes(name, sum(member.file_size for member in archive.infolist()), content)
            return b"\n".join(_member(archive, member) for member in archive.infolist())
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise InputError(f"{name} cannot be unzipped: {error}") from None


def _member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"it uses zip method {member.compress_type}")
    with archive.open(member) as stream:
        content = stream.read(member.file_size)  # asking for a size bounds the decompressor
    if member.filename.endswith(".xml"):  # as in a workbook
        return html.unescape(content.decode(errors="replace")).encode()
    return content


def _text(value: object) -> str:
    if isinstance(value, bytes):
        return "[image]" if image_format(value) else value.decode(errors="replace")
    return str(value)
