"""Bundles: what they hold, and what happens to damaged or oversized ones."""

import lzma
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ledger
from ledger import InputError, LedgerError, VerificationError, bundle, limits
from ledger.blobs import Blob
from ledger.events import Draft
from tests.study import run_cli

HEADER = b"ledger bundle 1\n"


def record(kind, content):
    return b"%s %d\n%s\n" % (kind, len(content), content)


def pack(content):
    return lzma.compress(content, preset=0)


def read(path, content):
    path.write_bytes(content)
    with ledger.open(path) as log:
        return list(log.verify().bodies())


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    """A small bundle, and the records that the format says it has."""
    folder = tmp_path_factory.mktemp("bundle")
    with ledger.init(folder) as log:
        log.writer.append(Draft("lab.file", b"{}", None, {"file": Blob.of(b"one\ntwo")}))
        log.append("lab.note", "é")
        verified = log.verify()
        bundle.export(verified, folder / "out.ledger")
        records = [record(b"checkpoint", verified.checkpoint.note.encode())]
        records += [record(b"event", body) for body in verified.bodies()]
    return (folder / "out.ledger").read_bytes(), [*records, record(b"blob", b"one\ntwo")]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "study.ledger"


def test_a_bundle_has_the_documented_layout(exported):
    packed, records = exported
    assert lzma.decompress(packed) == HEADER + b"".join(records)


def test_a_bundle_gives_the_authors_numbers_without_a_key(finished, path, monkeypatch):
    finished.ledger("export", path)
    authors = finished.ledger("analyze", "pilot", "--json").out
    monkeypatch.setenv("LEDGER_HOME", str(path.parent / "reviewer"))
    assert run_cli("-C", path, "analyze", "pilot", "--json", cwd=path.parent).out == authors
    with ledger.open(path) as log, pytest.raises(InputError, match="cannot be written to"):
        log.append("lab.note", 1)


def test_every_edited_byte_of_the_content_is_caught(exported, path):
    content = lzma.decompress(exported[0])
    assert len(read(path, pack(content))) == 3
    for at, byte in enumerate(content):
        with pytest.raises(LedgerError):
            read(path, pack(content[:at] + bytes([byte ^ 1 << at % 8]) + content[at + 1 :]))


def test_every_edit_or_cut_of_the_compressed_file_is_caught(exported, path):
    packed = exported[0]
    for at, byte in enumerate(packed):
        for damaged in packed[:at], packed[:at] + bytes([byte ^ 1 << at % 8]) + packed[at + 1 :]:
            with pytest.raises(LedgerError):
                read(path, damaged)


@given(at=st.integers(0, 1000), length=st.integers(0, 300), insert=st.binary(max_size=20))
def test_spliced_content_is_refused_with_one_of_our_errors(exported, path, at, length, insert):
    content = lzma.decompress(exported[0])
    spliced = content[:at] + insert + content[at + length :]
    with suppress(LedgerError):
        read(path, pack(spliced))
        assert spliced == content


@pytest.mark.parametrize(
    ("order", "seq"),
    [("0134", 1), ("01324", 1), ("012234", 2), ("0124", 2), ("0123", 1), ("1234", None), ("0", 0)],
)
def test_records_dropped_repeated_or_moved_name_the_first_bad_event(exported, path, order, seq):
    with pytest.raises(VerificationError) as caught:
        read(path, pack(HEADER + b"".join(exported[1][int(n)] for n in order)))
    assert caught.value.problems[0].seq == seq


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a ledger bundle"),
        (b"id,score\n", "not a ledger bundle"),
        (pack(b"some other archive\n"), "not a ledger bundle"),
        (pack(b"ledger bundle 2\nanything"), "format 2, newer"),
        (pack(HEADER + b"../file 1\nx\n"), "record 1: expected a kind"),
        (pack(HEADER + b"event 01\nx\n"), "record 1: expected a kind"),
        (pack(HEADER + b"event 5\nx\n"), "does not have the 5 bytes"),
        (pack(HEADER + b"checkpoint 65537\n"), "limit is 65,536"),
        (pack(HEADER + b"event 16777217\n"), "limit is 16,777,216"),
        (pack(HEADER + b"blob 536870913\n"), "limit is 536,870,912"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_a_bundle_gets_a_plain_message(path, content, message):
    path.write_bytes(content)
    assert message in run_cli("-C", path, "verify", cwd=path.parent, status=2).err


@pytest.mark.parametrize(("length", "count"), [(2 << 20, 1), (0, 5000)])
def test_expansion_stops_at_the_limit(path, monkeypatch, length, count):
    monkeypatch.setenv(limits.VARIABLE, f"expanded-bytes={1 << 20}")
    with pytest.raises(ledger.LimitError, match="expands past the limit of 1,048,576"):
        read(path, pack(HEADER + record(b"event", bytes(length)) * count))


@pytest.mark.parametrize("limit", ["expanded-bytes", "loaded-bytes"])
def test_a_program_that_catches_input_errors_catches_too_much_expansion(path, limit):
    path.write_bytes(pack(HEADER + record(b"event", bytes(2 << 20))))
    with ledger.raise_limits({limit: 1 << 20}), pytest.raises(InputError, match=limit):
        ledger.open(path)


def test_a_file_that_cannot_be_read_gets_a_plain_message(path):
    with pytest.raises(InputError, match="cannot read"):
        bundle.load(path)
