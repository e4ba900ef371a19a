"""`ledger gate --notes`: edge inputs from a scripted writer."""

import json
from types import SimpleNamespace

import pytest

import ledger
from ledger import InputError
from ledger.runners.gate.inputs import append_inputs
from tests.model_server import Raw, in_turn, openai_reply
from tests.study import Study

# From Python 3.12, sum() compensates for rounding: ten times 0.1 is no longer just under 1.
PROGRAM = """\
import json, os, sys  # SECRET_SOURCE
parts = json.load(sys.stdin)["parts"]
print("SECRET_WARNING", file=sys.stderr)
assert parts, "SECRET_ERROR"
print("total", sum(parts) if parts != [0] else os.urandom(8).hex())
"""
OWN = '{"parts": []}\n{"parts": [20, 22]}'
TENTHS = {"parts": [0.1] * 10}
KEY = "a-key-for-the-scripted-server"


def offering(*inputs):
    return json.dumps({"inputs": [{"input": input} for input in inputs]})


@pytest.fixture
def folder(tmp_path):
    folder = Study(tmp_path)
    folder.write("SECRET_old.py", PROGRAM)
    folder.write("SECRET_new.py", PROGRAM + "# SECRET_REPAIR\n")
    folder.write("inputs.jsonl", OWN)
    folder.write("notes.md", "sum() is now {{ more }} accurate.")
    return folder


@pytest.fixture
def gate(folder, server, runtimes):
    def gate(*more, status, notes=("--notes", "notes.md")):
        return folder.ledger(
            *("gate", "--old", "python=3.9.23", "--new", "python=3.14.8", "--workers", 1),
            *("--before", "SECRET_old.py", "--inputs", "inputs.jsonl", *notes),
            *("--writer", "scribe", "--writer-url", server.url, *more),
            status=status,
        )

    return gate


@pytest.fixture
def waits(monkeypatch):
    waits = []
    monkeypatch.setattr("ledger.runners.gate.writer.time", SimpleNamespace(sleep=waits.append))
    return waits


def test_a_blind_writers_input_blocks_and_is_labelled_and_saved(gate, folder, server):
    server.script = lambda seen: offering(TENTHS, {"parts": ["a"]}, {"parts": [0]}, {"parts": [5]})
    out = gate("--after", "SECRET_new.py", "--save-inputs", "inputs.jsonl", status=1).out
    (seen,) = server.seen
    assert "SECRET" not in json.dumps([seen.body, seen.headers])
    for shown in "{{ more }} accurate", "=3.9.23", "=3.14.8", '{"parts": [20, 22]}', "total 42":
        assert shown in seen.prompt
    assert '["a"]}: dropped: the old program fails (exit status 1: TypeError' in out
    assert "[0]}: dropped: the old program is not deterministic" in out
    assert "[5]}: dropped: more than were asked for" in out
    assert f"Model-written input 1, {json.dumps(TENTHS)}: differs" in out
    assert "1 of 2 usable inputs, 1 of them model-written" in out
    assert (folder / "inputs.jsonl").read_text() == f"{OWN}\n{json.dumps(TENTHS)}\n"


def test_a_study_records_each_attempt_without_key_or_host(gate, folder, server, waits, monkeypatch):
    folder.ledger("init")
    monkeypatch.setenv("WRITER_KEY", KEY)
    latest = []

    def answer(seen):
        latest.append(folder.events()[-1].type)
        return offering({"parts": [20, 22]}, {"parts": [1]}, TENTHS)

    busy = Raw(429, f"{KEY} is busy at {server.url}".encode(), {"Retry-After": "7"})
    server.script = in_turn(busy, then=answer)
    options = "--writer-api", "anthropic", "--writer-key-env", "WRITER_KEY", "-k", 2, "--json"
    found = gate(*options, status=0).json
    assert (waits, latest) == ([7], ["ledger.gate.requested"])
    assert server.seen[0].headers["x-api-key"] == KEY
    assert [case["written_by"] for case in found["inputs"]] == [None, None, "scribe"]
    dropped = [offer["dropped"] for offer in found["edge_inputs"]["offered"]]
    assert dropped == ["duplicate", None, "more than were asked for"]
    events = folder.events()[1:]
    kinds = [event.type.rpartition(".")[2] for event in events]
    assert kinds == ["requested", "failed", "requested", "replied", "gate"]
    assert events[3].data["request"] == events[2].seq
    with ledger.open(folder.folder) as log:
        blobs = {name: log.verify().blob(ref) for e in events for name, ref in e.blobs.items()}
    assert json.loads(blobs["request"]) == server.seen[1].body
    assert json.loads(blobs["reply"])["id"] == "scripted"
    assert json.loads(blobs["edge_inputs"]) == found["edge_inputs"]
    assert blobs["error"] == b"[key] is busy at http://[host]/v1"
    recorded = repr([blobs, [event.data for event in events]])
    assert KEY not in recorded
    assert "127.0.0.1" not in recorded
    assert folder.ledger("verify", "--json").json["ok"]


def test_a_rejected_reply_is_no_pass_on_edge_inputs(gate, folder, server):
    server.script = lambda seen: openai_reply(offering(TENTHS), "length")
    result = gate("--save-inputs", "kept.jsonl", status=0)
    assert "none of them model-written" in result.out
    assert "rejected (truncated), so no edge input was tried" in result.err
    assert not (folder / "kept.jsonl").exists()


def test_a_server_that_keeps_failing_leaves_no_decision(gate, server, waits):
    server.script = lambda seen: Raw(500)
    result = gate(status=2)
    assert (len(server.seen), waits, result.out) == (4, [0.5, 1, 2], "")
    assert "No edge input was tried" in result.err


def test_bad_options_are_refused_before_any_call(gate, folder, server):
    folder.write("array.jsonl", "[\n1\n]\n")
    folder.write("wide.jsonl", "1\n".encode("utf-16"))
    assert "need both" in gate(notes=(), status=2).err
    assert KEY not in gate("--writer-key-env", KEY, status=2).err
    for name in "array.jsonl", "wide.jsonl", "SECRET_old.py", "nowhere/kept.jsonl":
        assert f"--save-inputs {name}" in gate("--save-inputs", name, status=2).err
    assert server.seen == []


def test_saving_adds_only_what_is_new_and_undoes_a_failed_write(folder, monkeypatch):
    held = b'\xef\xbb\xbf{"b":2,"a":1.0}\r\n\r\n1'
    path = folder.write("kept.jsonl", held)
    assert append_inputs(path, ['{"a": 1, "b": 2}', "true"]) == 1

    def full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full)
    with pytest.raises(InputError, match="No space"):
        append_inputs(path, ["2"])
    assert path.read_bytes() == held + b"\ntrue\n"
