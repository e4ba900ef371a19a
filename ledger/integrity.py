"""Verifying a log: the schema, the chain, the tree, the keys, the signature and the blobs.

Only stored bytes are hashed. Nothing is serialised again.
"""

from hashlib import sha256
from itertools import islice

from ledger import events, merkle, schema
from ledger.blobs import digest_of
from ledger.errors import InputError, Problem, VerificationError
from ledger.events import Created, Event, KeyRotated, Redacted
from ledger.notes import Checkpoint, Note, VerifierKey
from ledger.store import Store, newer_format, translated
from ledger.verified import VerifiedLog

_MOST_PROBLEMS = 20


def verify(store: Store, since: VerifiedLog | None = None) -> VerifiedLog:
    """With `since`, only what was appended after it is read."""
    with store.snapshot():
        scan = _Scan(store, since)
        try:
            scan.tables()
            scan.chain()
            if since is None:
                scan.pages()
            checkpoint = store.checkpoint()
            scan.signature(checkpoint)
            scan.blobs()
        except VerificationError as error:
            scan.problems += error.problems
        if scan.problems:
            raise VerificationError(scan.problems, scan.tree.size)
        return VerifiedLog(store, checkpoint, scan.keys, scan.hashes, scan.tree, scan.redacted)


class _Scan:
    def __init__(self, store: Store, since: VerifiedLog | None) -> None:
        self.store = store
        self.problems: list[Problem] = []
        self.hashes, self.tree = since.growing() if since else (bytearray(), merkle.Frontier())
        self.start = self.tree.size
        self.keys: list[VerifierKey] = list(since.keys) if since else []
        self.first_use: dict[str, int] = {}  # of each blob, by digest
        self.redacted: dict[str, int] = dict(since.redacted) if since else {}

    def tables(self) -> None:
        """Nothing is read through a schema that is not ours: a view could run for ever."""
        with translated(self.store.name):
            differences = schema.differences(self.store.connection)
        if differences:
            raise VerificationError([Problem(None, text) for text in differences])

    def pages(self) -> None:
        """An index that disagrees with its table would show a query other rows than we hashed."""
        ((verdict,),) = self.store.query("PRAGMA integrity_check(1)")
        if verdict != "ok":
            raise _bad(None, f"the database is damaged ({verdict.splitlines()[-1]})")

    def chain(self) -> None:
        """Stops at the first bad event, since nothing after it can be judged."""
        stored_nodes, nodes = set(self.store.nodes_past(self.start)), set()
        prev = bytes(self.hashes[-32:]) or events.NO_PREV
        for seq, body, stored in self.store.rows(self.start or -(2**63), 2**63 - 1):
            if seq != self.tree.size:
                raise _bad(self.tree.size, f"it is missing: the next row is numbered {seq}")
            leaf = merkle.leaf_hash(body or b"")
            if leaf != stored:
                raise _bad(seq, "its bytes do not match its hash: one of them was changed")
            event = events.parse(seq, body)
            if event.seq != seq:
                raise _bad(seq, f"it says that it is event {event.seq}: events were moved")
            if event.prev != prev.hex():
                message = f"event {seq} does not follow from it: one of the two was changed"
                raise _bad(max(seq - 1, 0), message)
            for ref in event.blobs.values():
                self.first_use.setdefault(digest_of(ref), seq)
            if seq == 0 or event.type in _OWN_TYPES:
                self._own_event(event)
            nodes.update(self.tree.push(leaf)[schema.STORED_LEVEL - 1 :])
            self.hashes += leaf
            prev = leaf
        if self.store.size() > self.tree.size:  # a range cannot reach SQLite's largest number
            raise _bad(self.tree.size, "it is missing: the next row has a higher number")
        if (size := self.store.size()) < self.start:
            raise _bad(size, "it is missing, though it was there a moment ago")
        if not self.keys:
            raise _bad(0, "it is missing: the log is empty")
        if nodes != stored_nodes:
            self.problems.append(Problem(None, "the stored subtree hashes do not match the events"))

    def signature(self, checkpoint: Checkpoint) -> None:
        size, key = self.tree.size, self.keys[-1]
        if checkpoint.size > size:
            raise _bad(size, f"it is missing: the checkpoint signs {checkpoint.size:,} events")
        if checkpoint.size < size:
            raise _bad(checkpoint.size, "it is not signed: the checkpoint ends before it")
        if checkpoint.origin != key.name or not checkpoint.signed_by([key]):
            raise _bad(None, f"the checkpoint does not bear the signature of the log's key {key}")
        if checkpoint.root != self.tree.root():
            raise _bad(
                size - 1,
                "the events do not give the signed root: this one, or an earlier one together "
                "with the chain after it, was changed",
            )

    def blobs(self) -> None:
        found = []
        if self.start:
            present = [digest for digest in self.first_use if self.store.blob(digest) is not None]
        else:
            present = self.store.blob_digests()
        for digest in present:
            seq = self.first_use.get(digest)
            if sha256(self.store.blob(digest) or b"").hexdigest() != digest:
                found.append(Problem(seq, f"the content of blob {digest} was changed"))
            elif seq is None:
                found.append(Problem(None, f"blob {digest} belongs to no event"))
        absent = self.first_use.keys() - present - self.redacted.keys()
        found += [Problem(self.first_use[digest], f"blob {digest} is missing") for digest in absent]
        found.sort(key=lambda problem: (problem.seq is None, problem.seq, problem.message))
        self.problems += islice(found, _MOST_PROBLEMS)

    def _own_event(self, event: Event) -> None:
        if (event.seq == 0) != (event.type == Created.TYPE):
            raise _bad(event.seq, f"the first event, and no other, must be {Created.TYPE}")
        if event.type == Redacted.TYPE:
            self.redacted |= dict.fromkeys(event.record(Redacted).digests, event.seq)
        elif event.type == Created.TYPE:
            created = event.record(Created)
            if created.format > events.FORMAT:
                raise newer_format(self.store.name, created.format)
            if created.format < 1:
                raise _bad(0, f"there is no format {created.format}")
            self._adopt(event, created.key, created.origin)
        else:
            rotated = event.record(KeyRotated)
            self._check_endorsement(event, rotated)
            self._adopt(event, rotated.key, self.keys[0].name)

    def _check_endorsement(self, event: Event, rotated: KeyRotated) -> None:
        try:
            note = Note.parse(rotated.endorsement)
        except InputError as error:
            raise _bad(event.seq, f"its endorsement is unusable: {error}") from None
        expected = events.endorsement_text(event.prev, rotated.key)
        if note.text != expected or not note.signed_by(self.keys[-1]):
            raise _bad(event.seq, "the previous key did not sign this change of key")

    def _adopt(self, event: Event, text: str, origin: str) -> None:
        try:
            key = VerifierKey.parse(text)
        except InputError as error:
            raise _bad(event.seq, str(error)) from None
        if key.name != origin:
            raise _bad(event.seq, f"its key is named {key.name!r}, and the log {origin!r}")
        self.keys.append(key)


_OWN_TYPES = frozenset({Created.TYPE, KeyRotated.TYPE, Redacted.TYPE})


def _bad(seq: int | None, message: str) -> VerificationError:
    return VerificationError([Problem(seq, message)])
