"""The Merkle tree of RFC 6962, section 2.1, as pure functions.

A node (level, position) is the complete subtree over the leaves from `position << level`,
`1 << level` of them. Storage arrives as a function that returns such a node's hash.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from hashlib import sha256

NodeReader = Callable[[int, int], bytes]
Node = tuple[int, int, bytes]  # level, position, hash

EMPTY_ROOT = sha256(b"").digest()


def leaf_hash(body: bytes) -> bytes:
    """SHA256(00 ‖ body)."""
    return sha256(b"\x00" + body).digest()


def node_hash(left: bytes, right: bytes) -> bytes:
    """SHA256(01 ‖ left ‖ right)."""
    return sha256(b"\x01" + left + right).digest()


def root_of(leaves: Sequence[bytes]) -> bytes:
    if len(leaves) <= 1:
        return leaves[0] if leaves else EMPTY_ROOT
    split = _split(len(leaves))
    return node_hash(root_of(leaves[:split]), root_of(leaves[split:]))


def subtree(start: int, leaves: list[bytes], lowest: int) -> tuple[bytes, list[Node]]:
    """The root of the complete subtree from leaf `start`, and its nodes from level `lowest` up."""
    row, level = leaves, 0
    nodes: list[Node] = []
    while len(row) > 1:
        row, level = list(map(node_hash, row[::2], row[1::2])), level + 1
        if level >= lowest:
            nodes += [(level, position, top) for position, top in enumerate(row, start >> level)]
    return row[0], nodes


@dataclass
class Frontier:
    """The complete subtrees that cover a tree, largest first: all that appending needs."""

    size: int = 0
    hashes: list[bytes] = field(default_factory=list)

    @classmethod
    def load(cls, size: int, read: NodeReader) -> "Frontier":
        return cls(size, [read(level, position) for level, position in _cover(0, size)])

    def push(self, top: bytes, level: int = 0) -> list[Node]:
        """Add a leaf, or a complete subtree's root, and return the nodes that it completes."""
        completed: list[Node] = []
        position = self.size >> level
        self.size += 1 << level
        while position & 1:
            top = node_hash(self.hashes.pop(), top)
            position >>= 1
            level += 1
            completed.append((level, position, top))
        self.hashes.append(top)
        return completed

    def root(self) -> bytes:
        return _fold(self.hashes)


def root_at(size: int, read: NodeReader) -> bytes:
    """The root that the tree had when it held `size` leaves."""
    return _range_hash(0, size, read)


def prove_inclusion(index: int, size: int, read: NodeReader) -> list[bytes]:
    """The audit path of leaf `index`, from its sibling upwards."""
    if not 0 <= index < size:
        raise ValueError(f"no leaf {index} in a tree of {size}")
    return [_range_hash(low, high, read) for low, high in _siblings(index, size)]


def check_inclusion(
    index: int, size: int, leaf: bytes, proof: Sequence[bytes], root: bytes
) -> bool:
    if not 0 <= index < size or any(len(item) != 32 for item in (leaf, *proof)):
        return False
    siblings = _siblings(index, size)
    if len(siblings) != len(proof):
        return False
    top = leaf
    for (low, _), sibling in zip(siblings, proof, strict=True):
        top = node_hash(sibling, top) if low < index else node_hash(top, sibling)
    return top == root


def prove_consistency(old_size: int, size: int, read: NodeReader) -> list[bytes]:
    """The proof that the tree of `size` leaves extends the tree of its first `old_size`."""
    if not 0 < old_size <= size:
        raise ValueError(f"no tree of {old_size} inside a tree of {size}")
    start, siblings = _seam(old_size, size)
    ranges = [(start, old_size), *siblings] if start else siblings
    return [_range_hash(low, high, read) for low, high in ranges]


def check_consistency(
    old_size: int, size: int, proof: Sequence[bytes], old_root: bytes, root: bytes
) -> bool:
    if not 0 < old_size <= size or any(len(item) != 32 for item in proof):
        return False
    start, siblings = _seam(old_size, size)
    # A subtree that starts at leaf 0 is the old tree itself, and the proof leaves it out.
    hashes = list(proof) if start else [old_root, *proof]
    if len(hashes) != len(siblings) + 1:
        return False
    old = new = hashes[0]
    for (low, _), sibling in zip(siblings, hashes[1:], strict=True):
        if low < start:
            old, new = node_hash(sibling, old), node_hash(sibling, new)
        else:
            new = node_hash(new, sibling)
    return old == old_root and new == root


def extends(old_size: int, old_root: bytes, size: int, root: bytes, read: NodeReader) -> bool:
    """Return whether the nodes that `read` gives prove that `root` grew from `old_root`."""
    proof = prove_consistency(old_size, size, read)
    return check_consistency(old_size, size, proof, old_root, root)


def _split(count: int) -> int:
    """The largest power of two below `count`."""
    return 1 << ((count - 1).bit_length() - 1)


def _siblings(index: int, size: int) -> list[tuple[int, int]]:
    """The ranges of leaves beside the path from leaf `index` to the root."""
    low, high, found = 0, size, []
    while high - low > 1:
        middle = low + _split(high - low)
        if index < middle:
            found.append((middle, high))
            high = middle
        else:
            found.append((low, middle))
            low = middle
    return found[::-1]


def _seam(old_size: int, size: int) -> tuple[int, list[tuple[int, int]]]:
    """Where the largest subtree that ends at `old_size` starts, and the siblings above it."""
    start, siblings = old_size - 1, _siblings(old_size - 1, size)
    while siblings and siblings[0][1] == start:
        start = siblings.pop(0)[0]
    return start, siblings


def _cover(low: int, high: int) -> Iterator[tuple[int, int]]:
    while low < high:
        level = (high - low).bit_length() - 1
        yield level, low >> level
        low += 1 << level


def _range_hash(low: int, high: int, read: NodeReader) -> bytes:
    return _fold([read(level, position) for level, position in _cover(low, high)])


def _fold(hashes: Sequence[bytes]) -> bytes:
    if not hashes:
        return EMPTY_ROOT
    top = hashes[-1]
    for left in hashes[-2::-1]:
        top = node_hash(left, top)
    return top
