"""An event's bytes: how they are written once, and how they are read."""

import builtins
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import ClassVar, Final, TypeVar

import msgspec

from ledger import limits, strictjson
from ledger.blobs import Blob, Ref
from ledger.errors import InputError, bad
from ledger.strictjson import Json

FORMAT: Final = 1
RESERVED: Final = "ledger."
NO_PREV: Final = bytes(32)

_TYPE = re.compile(r"[\w][\w.:/-]{0,199}")


class Record(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The data of one of the tool's own event types."""

    TYPE: ClassVar[str]


class Created(Record, frozen=True):
    """The first event. It fixes the format, the log's name and its key."""

    TYPE = "ledger.created"
    format: int
    origin: str
    key: str


class KeyRotated(Record, frozen=True):
    """`key` signs from here on. `endorsement` is the old key's note that says so."""

    TYPE = "ledger.key.rotated"
    key: str
    endorsement: str


class Restored(Record, frozen=True):
    """This log went on from an older copy, giving up the signed checkpoint `abandoned`."""

    TYPE = "ledger.restored"
    abandoned: str
    reason: str


class Redacted(Record, frozen=True):
    """The content of these blobs was removed."""

    TYPE = "ledger.redacted"
    digests: list[str]
    reason: str


class Stamped(Record, frozen=True):
    """Blob: `token`, an RFC 3161 reply whose message is the note `checkpoint`."""

    TYPE = "ledger.stamped"
    checkpoint: str


R = TypeVar("R", bound=Record)


class Event(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, gc=False):
    seq: int
    prev: str
    time: str
    type: str
    key: str | None = None
    by: str | None = None  # the name of the token that wrote it over HTTP
    blobs: dict[str, Ref] = {}
    raw_data: msgspec.Raw = msgspec.field(name="data")

    @property
    def data(self) -> Json:
        # Parsing an event only skips over its data, so 1e999 or bad UTF-8 first shows here.
        try:
            return msgspec.json.decode(self.raw_data)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise bad(self.seq, f"its data cannot be read: {error}") from None

    def record(self, kind: builtins.type[R]) -> R:
        try:
            return msgspec.json.decode(self.raw_data, type=kind)
        except (msgspec.MsgspecError, ValueError, RecursionError) as error:
            raise bad(self.seq, f"not a valid {self.type} event: {error}") from None


_decode = msgspec.json.Decoder(Event).decode


def parse(seq: int, body: bytes | None) -> Event:
    """The event whose stored bytes are `body`. A damaged row may have none."""
    try:
        return _decode(body or b"")
    except (msgspec.MsgspecError, ValueError, RecursionError) as error:
        raise bad(seq, f"its bytes are not an event: {error}") from None


@dataclass(frozen=True)
class Draft:
    """An event that has no place in the log yet."""

    type: str
    data: bytes
    key: str | None = None
    blobs: Mapping[str, Blob] = field(default_factory=dict)
    by: str | None = None

    @classmethod
    def of(cls, record: Record, blobs: Mapping[str, Blob] | None = None) -> "Draft":
        data = strictjson.encode(msgspec.to_builtins(record), record.TYPE)
        return cls(record.TYPE, data, None, blobs or {})

    @classmethod
    def custom(cls, type: str, data: Json, key: str | None = None) -> "Draft":
        """An event of the user's own, which cannot pass for one of the tool's."""
        if not isinstance(type, str) or not _TYPE.fullmatch(type):
            raise InputError(f"an event type is a short name such as 'lab.note', not {type!r:.80}")
        if type.casefold().startswith(RESERVED):
            raise InputError(
                f"the event type {type!r} is reserved, as are all that start with {RESERVED!r}; "
                "choose a prefix of your own, such as 'lab.'"
            )
        return cls(type, strictjson.encode(data), checked_key(key))

    def place(self, seq: int, prev: bytes, time: str) -> tuple[Event, bytes]:
        """This draft as event `seq`, and the bytes to hash and store."""
        event = Event(
            seq=seq,
            prev=prev.hex(),
            time=time,
            type=self.type,
            key=self.key,
            by=self.by,
            blobs={name: blob.ref for name, blob in self.blobs.items()},
            raw_data=msgspec.Raw(self.data),
        )
        body = msgspec.json.encode(event)
        if len(body) > limits.EVENT_BYTES:
            raise InputError(
                f"this {self.type} event has {len(body):,} bytes, "
                f"and the limit is {limits.EVENT_BYTES:,}"
            )
        return event, body


def checked_key(key: str | None) -> str | None:
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= 1000):
        raise InputError(f"a key is text of 1 to 1,000 characters, not {key!r:.80}")
    if key is not None and "\0" in strictjson.plain(key, "the key"):
        raise InputError("the key holds NUL, at which SQLite's index would cut it")
    return key


def endorsement_text(prev: str, key: str) -> str:
    """What the old key signs to hand over to `key`, at the one place that follows `prev`."""
    return f"ledger key rotation\n{prev}\n{key}\n"
