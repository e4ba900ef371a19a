"""A ledger as format 1 stored it. Every later version must open it; never make it again."""

import base64
import io
import json
import lzma
import shutil
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

import ledger
from tests.study import ROOT, run_cli

KEPT = ROOT / "tests" / "fixtures" / "format-1"


@pytest.fixture(params=[".", "study.ledger"])
def place(request, tmp_path):
    return shutil.copytree(KEPT, tmp_path / "kept") / request.param


def keeps(now, then):
    """Later versions may add keys and tables, and nothing else."""
    if isinstance(then, dict):
        return all(key in now and keeps(now[key], value) for key, value in then.items())
    if isinstance(then, list) and then and isinstance(then[0], dict):
        return all(any(keeps(new, old) for new in now) for old in then)
    return now == then


def test_it_verifies_against_its_key_and_checkpoints(place):
    held = KEPT / "frozen" / "pilot" / "checkpoint"
    run_cli("-C", place, "verify", "--key", KEPT / "key.txt", "--checkpoint", held, cwd=KEPT)
    with ledger.open(place) as log:
        assert list(log.verify().events())[-1].data == {"big": 2**70, "nul": "a\0b"}


@pytest.mark.parametrize("stage", ["pilot", "repair"])
def test_it_gives_the_numbers_that_it_gave(place, stage):
    now = run_cli("-C", place, "analyze", stage, "--json", cwd=KEPT).json
    then = json.loads((KEPT / f"{stage}.json").read_text())
    assert keeps(now, {key: then[key] for key in ("stage", "trials", "means", "hypotheses")})


def test_a_verifier_written_from_the_format_page_accepts_it():
    stream = io.BytesIO(lzma.decompress((KEPT / "study.ledger").read_bytes()))
    assert stream.readline() == b"ledger bundle 1\n"
    records = {b"checkpoint": [], b"event": [], b"blob": []}
    for line in stream:
        kind, length = line.split()
        records[kind].append(stream.read(int(length) + 1)[:-1])

    def signed_text(note, key):
        name, key_id, public = key.split("+", 2)
        text, line = note.split("\n\n")
        signature = base64.b64decode(line.removeprefix(f"— {name} "))
        public = base64.b64decode(public)
        assert (
            signature[:4].hex() == key_id == sha256(f"{name}\n".encode() + public).hexdigest()[:8]
        )
        Ed25519PublicKey.from_public_bytes(public[1:]).verify(signature[4:], f"{text}\n".encode())
        return text.split("\n")

    def root(leaves):
        if len(leaves) == 1:
            return leaves[0]
        split = max(2**power for power in range(64) if 2**power < len(leaves))
        return sha256(b"\1" + root(leaves[:split]) + root(leaves[split:])).digest()

    hashes, named, redacted, key = [bytes(32)], set(), set(), None
    for seq, body in enumerate(records[b"event"]):
        event = json.loads(body)
        assert (event["seq"], event["prev"]) == (seq, hashes[-1].hex())
        hashes.append(sha256(b"\0" + body).digest())
        named |= {ref.removeprefix("sealed:") for ref in event.get("blobs", {}).values()}
        data = event["data"]
        if event["type"] == "ledger.key.rotated":
            expected = ["ledger key rotation", event["prev"], data["key"]]
            assert signed_text(data["endorsement"], key) == expected
        if event["type"] in ("ledger.created", "ledger.key.rotated"):
            key = data["key"]
        if event["type"] == "ledger.redacted":
            redacted |= set(data["digests"])

    assert key == (KEPT / "key.txt").read_text().strip()
    _, size, signed_root = signed_text(records[b"checkpoint"][0].decode(), key)
    assert (int(size), base64.b64decode(signed_root)) == (len(hashes) - 1, root(hashes[1:]))
    assert {sha256(blob).hexdigest() for blob in records[b"blob"]} == named - redacted != named
