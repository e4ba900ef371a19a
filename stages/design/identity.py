"""Content addresses: SHA-256 of a value's RFC 8785 form."""

from hashlib import sha256

import msgspec
import rfc8785

from ledger import InputError
from ledger.strictjson import Json

_sorted = msgspec.json.Encoder(order="sorted").encode


def canonical(value: Json) -> bytes:
    if _is_simple(value):  # as most are, and rfc8785 is in pure Python
        return _sorted(value)
    try:
        return rfc8785.dumps(value)
    except rfc8785.CanonicalizationError as error:
        raise InputError(f"{error}; write it as text") from None


def address(value: Json) -> str:
    """Return the 128-bit hash, in hex, that names a trial or an effect."""
    return sha256(canonical(value)).hexdigest()[:32]


def _is_simple(value: Json) -> bool:
    """Whether compact JSON with sorted keys is already its RFC 8785 form."""
    if type(value) is str:
        return value.isascii()
    if type(value) is list:
        return all(map(_is_simple, value))
    if type(value) is dict:
        keys = all(type(key) is str and key.isascii() for key in value)
        return keys and all(map(_is_simple, value.values()))
    return value is None or type(value) is bool or (type(value) is int and abs(value) < 2**53)
