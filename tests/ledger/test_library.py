"""`import ledger`, and the storage that other programs read."""

import json
import sqlite3
from contextlib import closing
from hashlib import sha256

import pytest

import ledger
from ledger import InputError, limits
from tests.study import run_cli


@pytest.fixture
def log(tmp_path):
    with ledger.init(tmp_path) as log:
        yield log


def contents(log):
    return [(event.seq, event.type, event.data) for event in log.verify().events(1)]


def test_appended_events_are_read_back_in_order(log):
    log.append("lab.note", {"text": "a"})
    batch = log.append_many(("lab.sample", (n,)) for n in range(2))
    assert ([event.seq for event in batch], log.append_many([])) == ([2, 3], [])
    with ledger.open(str(log.folder)) as again:
        assert contents(again) == [
            (1, "lab.note", {"text": "a"}),
            (2, "lab.sample", [0]),
            (3, "lab.sample", [1]),
        ]


def test_the_chain_can_be_checked_with_sqlite_and_sha256_alone(log):
    log.append_many([("lab.note", "é"), ("lab.note", None)])
    with closing(sqlite3.connect(log.folder / "ledger.db")) as db:
        rows = db.execute("SELECT seq, body, hash FROM events ORDER BY seq").fetchall()
    prev = bytes(32)
    for expected, (seq, body, stored) in zip(range(3), rows, strict=True):
        event = json.loads(body)
        assert event.keys() >= {"time", "type", "data"}
        assert (seq, event["seq"], event["prev"]) == (expected, expected, prev.hex())
        prev = sha256(b"\0" + body.encode()).digest()
        assert stored == prev


def test_the_same_key_again_appends_nothing(log):
    keys = ["n-1", "N-1", "1", "1.0", "null", "é😀", "\"'\\\n", "k" * 1000]
    first = [log.append("lab.note", {"key": "inner"}, key=key).seq for key in keys]
    with ledger.open(log.folder) as again:
        assert [again.append("lab.note", {"key": "inner"}, key=key).seq for key in keys] == first
        batch = again.append_many([("lab.note", 1, "inner"), ("lab.note", 1, "inner")])
    assert [*first, *(event.seq for event in batch)] == [1, 2, 3, 4, 5, 6, 7, 8, 9, 9]
    assert log.verify().size == 10


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        (("lab.note", float("nan")), "entry 40: data is NaN"),
        (("ledger.frozen", {}), "entry 40: .* reserved"),
        ("lab.note", "entry 40: expected"),
        (("lab.note", "other", "taken"), "belongs to event 1"),
        (("lab.other", "first", "taken"), "belongs to event 1"),
        (("lab.note", "x" * 1000), "the limit is 1,000"),
    ],
)
def test_a_batch_with_one_bad_entry_appends_nothing(log, monkeypatch, entry, message):
    monkeypatch.setattr(limits, "EVENT_BYTES", 1000)
    log.append("lab.note", "first", key="taken")
    with pytest.raises(InputError, match=message):
        log.append_many([*(("lab.sample", n, f"k{n}") for n in range(40)), entry])
    log.append("lab.note", "next", key="k0")
    assert contents(log) == [(1, "lab.note", "first"), (2, "lab.note", "next")]


def test_reserved_types_and_unusable_types_and_keys_are_refused(log):
    for type in "ledger.created", "ledger.trial.finished", "ledger.future", "LEDGER.frozen":
        with pytest.raises(InputError, match="reserved"):
            log.append(type, {})
    for type in "", " ledger.frozen", "a\n", "a\0", "\ud800", "a" * 201, None, b"a":
        with pytest.raises(InputError, match="event type"):
            log.append(type, {})
    for key in "", "a\0b", "\ud800", "k" * 1001, 1:
        with pytest.raises(InputError, match="key"):
            log.append("lab.note", {}, key=key)
    assert contents(log) == []


def test_a_verified_log_holds_only_the_events_that_were_verified(log):
    verified = log.verify()
    log.append("lab.note", "later")
    assert [event.seq for event in verified.events()] == [0]
    with pytest.raises(InputError, match="no event 1"):
        verified.event(1)
    with pytest.raises(InputError, match="no event -1"):
        list(verified.events(-1))


@pytest.mark.parametrize(
    ("content", "message"),
    [(None, "has no ledger.db"), (b"", "not a ledger"), (b"id,score\n" * 99, "not a ledger")],
    ids=["absent", "empty", "text"],
)
def test_a_file_that_is_no_ledger_gets_a_plain_message(tmp_path, content, message):
    if content is not None:
        (tmp_path / "ledger.db").write_bytes(content)
    assert message in run_cli("-C", tmp_path, "verify", cwd=tmp_path, status=2).err


@pytest.mark.parametrize(
    ("pragma", "message"),
    [("application_id = 0", "not a ledger"), ("user_version = 2", "format 2, newer .* upgrade")],
)
def test_a_foreign_or_newer_database_is_refused_and_left_alone(study, pragma, message):
    with study.database() as db:
        db.execute(f"PRAGMA {pragma}")
    before = (study / "ledger.db").read_bytes()
    for door in ledger.open, ledger.init:
        with pytest.raises(InputError, match=message):
            door(study.folder)
    assert (study / "ledger.db").read_bytes() == before


def test_a_key_does_not_take_true_for_one(study):
    with ledger.open(study.folder) as log:
        log.append("lab.n", 1, key="k")
        with pytest.raises(ledger.InputError, match="other content"):
            log.append("lab.n", True, key="k")
