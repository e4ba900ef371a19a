"""The tree and its proofs, against public vectors and the recursive definitions of RFC 6962."""

import json
from base64 import b64decode
from functools import cache
from hashlib import sha256

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger import merkle
from tests.study import public_data

SIZES = range(1, 41)


def leaf(index):
    return sha256(b"\0%d" % index).digest()


def middle(low, high):
    return low + max(2**n for n in range(32) if 2**n < high - low)


@cache
def tree(low, high):
    if high - low == 1:
        return leaf(low)
    split = middle(low, high)
    return sha256(b"\1" + tree(low, split) + tree(split, high)).digest()


def path(index, low, high):
    if high - low == 1:
        return []
    split = middle(low, high)
    if index < split:
        return [*path(index, low, split), tree(split, high)]
    return [*path(index, split, high), tree(low, split)]


def subproof(old, low, high):
    if old == high:
        return [tree(low, high)] if low else []
    split = middle(low, high)
    if old <= split:
        return [*subproof(old, low, split), tree(split, high)]
    return [*subproof(old, split, high), tree(low, split)]


def read(level, position):
    return tree(position << level, (position + 1) << level)


def damaged(proof):
    yield [*proof, leaf(0)]
    for at, step in enumerate(proof):
        for replacement in [], [step, step], [step[:-1]], [bytes([step[0] ^ 1]) + step[1:]]:
            yield [*proof[:at], *replacement, *proof[at + 1 :]]


@pytest.mark.parametrize(
    ("kind", "check", "fields"),
    [
        ("inclusion", merkle.check_inclusion, "leafIdx treeSize leafHash proof root"),
        ("consistency", merkle.check_consistency, "size1 size2 proof root1 root2"),
    ],
)
def test_the_public_vectors_are_accepted_and_refused_as_they_say(kind, check, fields):
    files = sorted((public_data("vectors") / "rfc6962" / kind).rglob("*.json"))
    assert len(files) == 98
    for file in files:
        case = json.loads(file.read_bytes())
        case["proof"] = [b64decode(step) for step in case["proof"] or []]
        values = (case[name] for name in fields.split())
        accepted = check(*(b64decode(v) if isinstance(v, str) else v for v in values))
        assert accepted != case["wantErr"], file


def test_every_way_to_a_root_agrees_with_the_definition():
    grown = merkle.Frontier()
    assert grown.root() == merkle.root_of([]) == merkle.root_at(0, read) == sha256().digest()
    for size in range(1, 131):
        completed = grown.push(merkle.leaf_hash(b"%d" % (size - 1)))
        levels = [level for level in range(1, 8) if size % 2**level == 0]
        assert completed == [(n, size // 2**n - 1, tree(size - 2**n, size)) for n in levels]
        assert grown == merkle.Frontier.load(size, read)
        assert grown.root() == merkle.root_at(size, read) == tree(0, size)
        assert merkle.root_of([leaf(n) for n in range(size)]) == tree(0, size)


def test_every_inclusion_proof_holds_and_no_damaged_one_does():
    for size in SIZES:
        root = tree(0, size)
        for index in range(size):
            proof = merkle.prove_inclusion(index, size, read)
            assert proof == path(index, 0, size)
            for claimed in range(-1, size + 1):
                holds = merkle.check_inclusion(claimed, size, leaf(index), proof, root)
                assert holds == (claimed == index)
            assert not merkle.check_inclusion(index, size, leaf(index + 1), proof, root)
            for bad in damaged(proof):
                assert not merkle.check_inclusion(index, size, leaf(index), bad, root)


def test_every_consistency_proof_holds_and_no_damaged_one_does():
    for size in SIZES:
        for old in range(1, size + 1):
            old_root, root = tree(0, old), tree(0, size)
            proof = merkle.prove_consistency(old, size, read)
            assert proof == subproof(old, 0, size)
            assert merkle.check_consistency(old, size, proof, old_root, root)
            assert not merkle.check_consistency(old, size, proof, leaf(-1), root)
            assert not merkle.check_consistency(old, size, proof, old_root, leaf(-1))
            for bad in damaged(proof):
                assert not merkle.check_consistency(old, size, bad, old_root, root)


@given(st.integers(1, 20_000), st.integers(0, 20_000))
def test_proofs_in_large_trees_agree_with_the_definition(old, more):
    size = old + more
    inclusion, consistency = path(old - 1, 0, size), subproof(old, 0, size)
    assert merkle.prove_inclusion(old - 1, size, read) == inclusion
    assert merkle.prove_consistency(old, size, read) == consistency
    assert merkle.check_inclusion(old - 1, size, leaf(old - 1), inclusion, tree(0, size))
    assert merkle.check_consistency(old, size, consistency, tree(0, old), tree(0, size))


@given(st.integers(), st.integers(), st.lists(st.binary(min_size=31, max_size=33), max_size=4))
def test_an_invented_proof_is_refused_whatever_sizes_it_claims(first, second, proof):
    assert not merkle.check_inclusion(first, second, leaf(0), proof, leaf(1))
    assert not merkle.check_consistency(first, second, proof, leaf(0), leaf(1))
