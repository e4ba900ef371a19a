"""Signed notes, checkpoints and portable proofs."""

import subprocess
from base64 import b64decode, b64encode
from contextlib import suppress
from hashlib import sha256

import pytest
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from hypothesis import given
from hypothesis import strategies as st

import ledger
from ledger import InputError, LedgerError, VerificationError, merkle
from ledger.notes import Checkpoint, Note, Signer, VerifierKey
from ledger.proofs import Proof
from tests.study import program, public_data

SEED = sha256(b"a key for tests").digest()
SIGNER, WITNESS = Signer("lab/log", SEED), Signer("witness", SEED[::-1])
ED25519_IN_DER = bytes.fromhex("302a300506032b6570032100")  # what precedes the key, by RFC 8410
ROOT = b64encode(bytes(32)).decode()
NOTE = SIGNER.sign(f"lab/log\n12\n{ROOT}\n")


def proof_of(claimed_seq):
    """A proof of the first of two leaves, written out independently."""
    body = b'{"seq":%d,"prev":"","time":"","type":"lab.note","data":1}' % claimed_seq
    root = sha256(b"\1" + sha256(b"\0" + body).digest() + bytes(32)).digest()
    note = SIGNER.sign(f"lab/log\n2\n{b64encode(root).decode()}\n")
    return f"c2sp.org/tlog-proof@v1\nextra {b64encode(body).decode()}\nindex 0\n{ROOT}\n\n{note}"


# Each text, and whether a reader who holds the key accepts a version of it.
READERS = {
    "key": (str(SIGNER.key), lambda text: VerifierKey.parse(text)),
    "checkpoint": (NOTE, lambda text: Checkpoint.parse(text).signed_by([SIGNER.key])),
    "proof": (proof_of(0), lambda text: Proof.parse(text).verify(SIGNER.key)),
}


def test_the_example_of_the_standard_verifies():
    folder = public_data("vectors") / "signed-note"
    text = (folder / "vkey.txt").read_text().strip()
    key, note = VerifierKey.parse(text), Note.parse((folder / "example.note").read_text("utf-8"))
    assert (str(key), note.text) == (text, "This is an example message.\n")
    assert note.signed_by(key)
    assert not Note("Another message.\n", note.signatures).signed_by(key)


def test_the_checkpoints_of_another_implementation_sign_our_roots():
    folder = public_data("vectors") / "tessera-log"
    key = VerifierKey.parse((folder / "vkey.txt").read_text().strip())
    entries, tree = (folder / "entries.bin").read_bytes(), merkle.Frontier()
    for size in range(16):
        checkpoint = Checkpoint.parse((folder / f"checkpoint.{size}").read_text("utf-8"))
        assert (checkpoint.origin, checkpoint.size) == (key.name, size)
        assert checkpoint.root == tree.root()
        assert checkpoint.signed_by([key])
        end = 2 + int.from_bytes(entries[:2])
        tree.push(merkle.leaf_hash(entries[2:end]))
        entries = entries[end:]


def test_a_checkpoint_and_a_key_have_the_documented_bytes():
    private, text = Ed25519PrivateKey.from_private_bytes(SEED), f"lab/log\n12\n{ROOT}\n"
    public = b"\1" + private.public_key().public_bytes_raw()
    key_id = sha256(b"lab/log\n" + public).digest()[:4]
    signature = b64encode(key_id + private.sign(text.encode())).decode()
    assert Checkpoint.sign(SIGNER, 12, bytes(32)).note == f"{text}\n— lab/log {signature}\n"
    assert str(SIGNER.key) == f"lab/log+{key_id.hex()}+{b64encode(public).decode()}"


def test_openssl_verifies_a_logs_checkpoint_as_the_standards_say(tmp_path):
    with ledger.init(tmp_path / "study") as log:
        log.append_many([("lab.note", 1), ("lab.note", 2)])
        verified = log.verify()
        a, b, c = (sha256(b"\0" + body).digest() for body in verified.bodies())
    root = sha256(b"\1" + sha256(b"\1" + a + b).digest() + c).digest()
    name, key_id, public = str(verified.keys[0]).split("+", 2)
    text = f"{name}\n3\n{b64encode(root).decode()}\n"
    signed, _, line = verified.checkpoint.note.partition(f"\n— {name} ")
    public, signature = b64decode(public), b64decode(line)
    assert (signed, public[:1]) == (text, b"\1")
    assert signature[:4].hex() == key_id == sha256(f"{name}\n".encode() + public).hexdigest()[:8]
    (tmp_path / "key").write_bytes(ED25519_IN_DER + public[1:])
    (tmp_path / "signature").write_bytes(signature[4:])
    options = "pkeyutl -verify -rawin -in text -pubin -keyform DER -inkey key -sigfile signature"
    for message, status in (text, 0), (text + "\n", 1):
        (tmp_path / "text").write_bytes(message.encode())
        done = subprocess.run([program("openssl"), *options.split()], cwd=tmp_path)
        assert done.returncode == status


def test_a_witness_may_add_its_signature_but_cannot_stand_in():
    witnessed = WITNESS.sign(Note.parse(NOTE).text)
    both = Checkpoint.parse(NOTE + witnessed.splitlines(keepends=True)[-1])
    assert both.signed_by([SIGNER.key])
    assert both.signed_by([WITNESS.key])
    assert not Checkpoint.parse(witnessed).signed_by([SIGNER.key])


@pytest.mark.parametrize(
    "note",
    [
        *(SIGNER.sign(f"a\n{n}\n{ROOT}\n") for n in ("012", "+1", "-1", "1_0", "१", "9" * 5000)),
        *(SIGNER.sign(f"a\n1\n{root}\n") for root in (ROOT[:-1], ROOT[4:], ROOT[:-2] + "B=")),
        SIGNER.sign(f"\n1\n{ROOT}\n"),
        SIGNER.sign(f"{'é' * 40_000}\n1\n{ROOT}\n"),
        NOTE.replace("\n", "\r\n"),
        NOTE + "— witness AAAA\n",
        "",
    ],
    ids=lambda note: ascii(note[:12]),
)
def test_other_spellings_and_oversized_notes_are_refused(note):
    with pytest.raises(InputError):
        Checkpoint.parse(note)


@pytest.mark.parametrize("kind", READERS)
def test_no_edit_of_one_character_is_accepted(kind):
    text, accepts = READERS[kind]
    assert accepts(text)
    for at, old in enumerate(text):
        for new in "", old * 2, chr(ord(old) ^ 1), old + "\n", old + " ", "\0", "\ud800":
            with suppress(LedgerError):
                assert not accepts(text[:at] + new + text[at + 1 :]), (at, new)


@pytest.mark.parametrize("kind", READERS)
@given(st.integers(0, 400), st.integers(0, 60), st.text() | st.text("\n —+=0A", max_size=6))
def test_a_spliced_text_is_refused_with_one_of_our_errors(kind, at, length, insert):
    text, accepts = READERS[kind]
    at %= len(text)
    spliced = text[:at] + insert + text[at + length :]
    with suppress(LedgerError):
        assert not accepts(spliced) or spliced == text


def test_every_event_of_a_log_has_a_proof_that_needs_only_the_key(tmp_path):
    with ledger.init(tmp_path) as log:
        log.append_many(("lab.sample", n) for n in range(1, 70))
        verified = log.verify()
        texts = [str(Proof.of(verified, seq)) for seq in range(70)]
        for seq in -1, 70:
            with pytest.raises(InputError, match=f"no event {seq}"):
                Proof.of(verified, seq)
    (key,) = verified.keys
    assert [Proof.parse(text).verify(key).data for text in texts[1:]] == list(range(1, 70))
    with pytest.raises(VerificationError, match="not signed by"):
        Proof.parse(texts[1]).verify(Signer(key.name, SEED).key)


def test_a_signed_event_that_claims_another_place_is_not_proved():
    with pytest.raises(VerificationError, match="says that it is event 5"):
        Proof.parse(proof_of(5)).verify(SIGNER.key)
