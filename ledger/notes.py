"""Signed notes and checkpoints, as C2SP's signed-note and tlog-checkpoint define them.

A note is text that ends in a newline, an empty line, then one line for each signature:

    — NAME base64(key id ‖ Ed25519 signature of the text)

Every value has one spelling. The parsers refuse the others.
"""

import base64
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from ledger import limits
from ledger.errors import InputError

_ED25519 = b"\x01"
_NAME = r"[^\s+\x00-\x1f]+"
_VERIFIER_KEY = re.compile(rf"({_NAME})\+([0-9a-f]{{8}})\+(\S+)")
_SIGNATURE_LINE = re.compile(rf"— ({_NAME}) (\S+)")
_CHECKPOINT = re.compile(r"([^\n]+)\n(0|[1-9][0-9]{0,18})\n([^\n]+)\n(?:[^\n]+\n)*")
_FORBIDDEN = re.compile("[\x00-\x09\x0b-\x1f\ud800-\udfff]")


def to_base64(raw: bytes) -> str:
    return base64.b64encode(raw).decode()


def from_base64(text: str, what: str) -> bytes:
    try:
        raw = base64.b64decode(text, validate=True)
        if to_base64(raw) == text:
            return raw
    except ValueError:
        pass
    raise InputError(f"{what} is not standard base64")


@dataclass(frozen=True)
class VerifierKey:
    name: str
    public: bytes

    @classmethod
    def parse(cls, text: str) -> "VerifierKey":
        match = _VERIFIER_KEY.fullmatch(text)
        if not match or _FORBIDDEN.search(text):
            raise InputError("a verifier key looks like NAME+ID+KEY, as `ledger key show` prints")
        raw = from_base64(match[3], "the verifier key")
        if len(raw) != 33 or raw[:1] != _ED25519:
            raise InputError("the verifier key is not an Ed25519 key")
        key = cls(match[1], raw[1:])
        if key.id.hex() != match[2]:
            raise InputError("the verifier key's id does not match it; was it copied whole?")
        return key

    @cached_property
    def id(self) -> bytes:
        """SHA256(name ‖ 0A ‖ 01 ‖ public)[:4]."""
        return sha256(self.name.encode() + b"\n" + _ED25519 + self.public).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.id.hex()}+{to_base64(_ED25519 + self.public)}"


class Signer:
    def __init__(self, name: str, seed: bytes) -> None:
        self._private = Ed25519PrivateKey.from_private_bytes(seed)
        self.key = VerifierKey(name, self._private.public_key().public_bytes_raw())

    def sign(self, text: str) -> str:
        """The note that holds `text` and this key's signature of it."""
        signature = self.key.id + self._private.sign(text.encode())
        return f"{text}\n— {self.key.name} {to_base64(signature)}\n"


@dataclass(frozen=True)
class Note:
    text: str
    signatures: tuple[tuple[str, bytes], ...]

    @classmethod
    def parse(cls, note: str) -> "Note":
        if len(note.encode("utf-8", "replace")) > limits.NOTE_BYTES:
            raise InputError(f"a signed note holds at most {limits.NOTE_BYTES:,} bytes")
        text, gap, lines = note.rpartition("\n\n")
        if not gap or not lines.endswith("\n") or _FORBIDDEN.search(note):
            raise InputError("not a signed note: expected text, an empty line and a signature line")
        signatures = []
        for line in lines[:-1].split("\n"):
            match = _SIGNATURE_LINE.fullmatch(line)
            if not match:
                raise InputError("not a signed note: a signature line reads '— NAME SIGNATURE'")
            signature = from_base64(match[2], "a signature")
            if len(signature) <= 4:
                raise InputError("not a signed note: a signature is no longer than its key id")
            signatures.append((match[1], signature))
        return cls(text + "\n", tuple(signatures))

    def signed_by(self, key: VerifierKey) -> bool:
        """Whether `key` signed. Lines from other keys, such as a witness's, are passed over."""
        own = [raw[4:] for name, raw in self.signatures if (name, raw[:4]) == (key.name, key.id)]
        try:
            for signature in own:
                Ed25519PublicKey.from_public_bytes(key.public).verify(signature, self.text.encode())
        except InvalidSignature:
            return False
        return bool(own)


@dataclass(frozen=True)
class Checkpoint:
    """The claim that the log named `origin` had this root when it held `size` events."""

    origin: str
    size: int
    root: bytes
    note: str

    @classmethod
    def sign(cls, signer: Signer, size: int, root: bytes) -> "Checkpoint":
        origin = signer.key.name
        return cls(origin, size, root, signer.sign(f"{origin}\n{size}\n{to_base64(root)}\n"))

    @classmethod
    def parse(cls, note: str) -> "Checkpoint":
        """Read a checkpoint. Whether it is signed is `signed_by`'s to say."""
        match = _CHECKPOINT.fullmatch(Note.parse(note).text)
        if not match:
            raise InputError("not a checkpoint: expected lines with an origin, a size and a root")
        root = from_base64(match[3], "the checkpoint's root")
        if len(root) != 32:
            raise InputError(f"the checkpoint's root has {len(root)} bytes, not 32")
        return cls(match[1], int(match[2]), root, note)

    def signed_by(self, keys: Iterable[VerifierKey]) -> bool:
        return any(map(Note.parse(self.note).signed_by, keys))
