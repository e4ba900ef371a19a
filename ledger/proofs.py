"""Portable proof that an event is in a log, in the layout of C2SP's tlog-proof.

c2sp.org/tlog-proof@v1
extra base64(the event's bytes)
index SEQ
base64(hash), a line for each step of the audit path
(an empty line)
the checkpoint
"""

import re
from dataclasses import dataclass

from ledger import events, merkle
from ledger.errors import InputError, bad
from ledger.events import Event
from ledger.notes import Checkpoint, VerifierKey, from_base64, to_base64
from ledger.verified import VerifiedLog

_HEADER = "c2sp.org/tlog-proof@v1"
_PROOF = re.compile(
    rf"{re.escape(_HEADER)}\nextra (\S+)\nindex (0|[1-9][0-9]{{0,18}})\n((?:\S+\n){{0,64}})\n(.+)",
    re.DOTALL,
)


@dataclass(frozen=True)
class Proof:
    seq: int
    body: bytes
    path: list[bytes]
    checkpoint: Checkpoint

    @classmethod
    def of(cls, log: VerifiedLog, seq: int) -> "Proof":
        return cls(seq, log.body(seq), log.inclusion_proof(seq), log.checkpoint)

    @classmethod
    def parse(cls, text: str) -> "Proof":
        if not (match := _PROOF.fullmatch(text)):
            raise InputError("not an inclusion proof, as `ledger prove` prints")
        path = [from_base64(line, "a hash of the proof") for line in match[3].split()]
        body = from_base64(match[1], "the proof's event")
        return cls(int(match[2]), body, path, Checkpoint.parse(match[4]))

    def __str__(self) -> str:
        lines = [_HEADER, f"extra {to_base64(self.body)}", f"index {self.seq}"]
        return "\n".join([*lines, *map(to_base64, self.path), "", self.checkpoint.note])

    def verify(self, key: VerifierKey) -> Event:
        """The event, if `key` signed a tree that holds it at this place."""
        checkpoint, leaf = self.checkpoint, merkle.leaf_hash(self.body)
        if checkpoint.origin != key.name or not checkpoint.signed_by([key]):
            fault = f"the proof's checkpoint is not signed by {key}"
        elif not merkle.check_inclusion(
            self.seq, checkpoint.size, leaf, self.path, checkpoint.root
        ):
            fault = "the proof does not lead from this event to the signed root"
        elif (event := events.parse(self.seq, self.body)).seq != self.seq:
            fault = f"it says that it is event {event.seq}: events were moved"
        else:
            return event
        raise bad(self.seq, fault, checkpoint.size)
