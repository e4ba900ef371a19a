"""Blobs: content kept beside the events and named by its SHA-256.

A reference is that digest in hex. `sealed:` before it marks ciphertext, whose digest nobody can
guess from the content without the key, and which still verifies like any other blob.
"""

import hmac
from dataclasses import dataclass
from hashlib import sha256
from typing import Annotated, TypeAlias

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

from ledger.errors import UnreadableError

Ref: TypeAlias = Annotated[str, msgspec.Meta(pattern=r"\A(sealed:)?[0-9a-f]{64}\Z")]

_SEALED = "sealed:"
_PADDING = 32  # so that the length does not tell "true" from "false"


def digest_of(ref: Ref) -> str:
    return ref.removeprefix(_SEALED)


def is_sealed(ref: Ref) -> bool:
    return ref.startswith(_SEALED)


def to_bytes(text: str) -> bytes:
    """Any text as a blob's bytes, even with lone surrogates, which models do produce."""
    return text.encode("utf-8", "surrogatepass")


def to_text(content: bytes) -> str:
    """The inverse of `to_bytes`. Bytes that were never text are shown as escapes."""
    try:
        return content.decode("utf-8", "surrogatepass")
    except UnicodeDecodeError:
        return content.decode("utf-8", "backslashreplace")


@dataclass(frozen=True)
class Blob:
    """The bytes as stored: ciphertext, if sealed."""

    ref: Ref
    stored: bytes

    @classmethod
    def of(cls, content: bytes, seal: "Seal | None" = None) -> "Blob":
        if seal is None:
            return cls(sha256(content).hexdigest(), content)
        stored = seal.close(content)
        return cls(_SEALED + sha256(stored).hexdigest(), stored)

    def content(self, seal: "Seal | None") -> bytes:
        return seal.open(self.stored) if seal and is_sealed(self.ref) else self.stored


@dataclass(frozen=True, repr=False)
class Seal:
    """A key that withholds content, by AES-256-SIV (RFC 5297).

    The cipher is deterministic, so that freezing or running again gives the same references.
    """

    key: bytes

    @classmethod
    def derive(cls, secret: bytes, label: str) -> "Seal":
        return cls(hmac.digest(secret, label.encode(), "sha512"))

    @property
    def commitment(self) -> str:
        return sha256(b"ledger seal\n" + self.key).hexdigest()

    def close(self, content: bytes) -> bytes:
        padded = content + b"\x80" + bytes(-(len(content) + 1) % _PADDING)
        return AESSIV(self.key).encrypt(padded, None)

    def opens(self, stored: bytes) -> bool:
        try:
            self.open(stored)
        except UnreadableError:
            return False
        return True

    def open(self, stored: bytes) -> bytes:
        try:
            return AESSIV(self.key).decrypt(stored, None).rstrip(b"\x00")[:-1]
        except (InvalidTag, ValueError):
            raise UnreadableError("the key does not open this sealed content") from None
