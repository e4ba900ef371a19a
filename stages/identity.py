"""Content addresses: SHA-256 of a value's RFC 8785 form."""

from hashlib import sha256

import rfc8785

from ledger import InputError
from ledger.strictjson import Json


def canonical(value: Json) -> bytes:
    try:
        return rfc8785.dumps(value)
    except rfc8785.CanonicalizationError as error:
        raise InputError(f"{error}; write it as text") from None


def address(value: Json) -> str:
    """128 bits, in hex. Names trials and effects, whose content the log also holds in full."""
    return sha256(canonical(value)).hexdigest()[:32]
