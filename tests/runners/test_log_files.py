import gzip
import json
import os
import tracemalloc
import zipfile

import pytest

from ledger.runners.trajectories.read import FoundRun, UnreadFile, read_runs

CALL = {"id": "a", "function": {"name": "bash", "arguments": '{"command": "ls é"}'}}
CHAT = [
    {"role": "user", "content": "List the files."},
    {"role": "assistant", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "a", "content": "a.py"},
    {"role": "assistant", "content": "There is one."},
]
ROW = json.dumps({"messages": CHAT})


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def names(folder):
    return [(type(x), os.path.relpath(x.source, folder)) for x in read_runs([folder])]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("layout", ["compact", "indented", "lines", "row by row"])
def test_a_log_reads_the_same_however_it_was_saved(tmp_path, encoding, layout):
    lines = [json.dumps(message, ensure_ascii=False) for message in CHAT]
    text = {
        "compact": json.dumps(CHAT),
        "indented": json.dumps(CHAT, indent=2).replace("\n", "\r\n"),
        "lines": "\r\n\r\n".join(lines),
        "row by row": "[" + ",\n".join(lines) + "]",
    }[layout]
    write(tmp_path / "plain.json", CHAT)
    write(tmp_path / "saved.txt", text.encode(encoding))
    plain, saved = read_runs([tmp_path])
    assert saved.trajectory == plain.trajectory
    assert saved.trajectory.steps[0].command == "ls é"


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b" \n\n", "is empty"),
        (b"\x89PNG\0\0\0", "binary"),
        (gzip.compress(b"{}", mtime=0), "gzip"),
        (b"PK\x03\x04 and no more", "cannot be unzipped"),
        (b'{\n "steps": [\n  {"a": "b', "line 3, column 9: the JSON is cut off"),
        (b'{\n "a": 1,\n "b": tr', "cut off"),
        (b'{\n "a": 1\n "b": 2\n}', "line 3, column 2: not JSON"),
        (b'{"a": "caf\xe9 au lait"}', "0xe9 is not UTF-8"),
        (b"[" * 5000 + b"]" * 5000, "nested too deeply"),
        (b"[" + b"9" * 5000 + b"]", "too long"),
        (b'[{"name": "x", "role": "admin"}]', "unknown format"),
        (b"hello", "line 1, column 1: not JSON"),
        (b'{"name": "x"}', "unknown format: found an object with the keys name"),
        (b'{"schema_version": "ATIF-v2.0", "steps": []}', "ATIF-v2.0 is not supported"),
        (b'{"type": "meta"}\n{"type": "step"}\n', "ATIF v2"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause_and_the_others_are_read(tmp_path, content, cause):
    bad = write(tmp_path / "a.json", content)
    write(tmp_path / "b.json", CHAT)
    unread, run = read_runs([tmp_path])
    assert unread.source == str(bad)
    assert cause in unread.cause
    assert isinstance(run, FoundRun)


def test_nan_and_lone_surrogates_do_not_spoil_a_log(tmp_path):
    messages = [*CHAT[:3], {"role": "assistant", "content": "half \ud83d"}]
    [run] = read_runs([write(tmp_path / "a", {"messages": messages, "reward": float("nan")})])
    assert (run.trajectory.closing, run.trajectory.solved) == ("half ?", None)


@pytest.mark.parametrize("bad", [0, 1, 2])
def test_a_bad_row_spoils_only_itself(tmp_path, bad):
    write(tmp_path / "a.jsonl", "\n".join(ROW[:50] if n == bad else ROW for n in range(3)))
    assert names(tmp_path) == [
        (UnreadFile if n == bad else FoundRun, f"a.jsonl#{n + 1}") for n in range(3)
    ]


def test_a_session_that_is_cut_off_is_reported_and_never_finished(tmp_path):
    lines = [json.dumps(message) for message in CHAT]
    run, unread = read_runs([write(tmp_path / "a.jsonl", "\n".join([*lines, lines[0][:20]]))])
    assert "line 5" in unread.cause
    assert "cut off" in unread.cause
    assert run.trajectory.ending is None
    assert "cut off" in run.trajectory.warnings[0]


def test_a_walk_passes_over_what_is_no_log_but_a_named_file_is_reported(tmp_path):
    others = {"notes.md": "[a link](b)", "x.toml": "[project]", "result.json": "{}", "a.png": "\0"}
    paths = [write(tmp_path / name, content) for name, content in others.items()]
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to(tmp_path)
    (tmp_path / "knot").symlink_to("knot")
    write(tmp_path / "runs/report.json", CHAT)
    (tmp_path / "latest").symlink_to("runs")
    assert names(tmp_path) == [(FoundRun, "runs/report.json")]
    paths += [tmp_path / "pipe", tmp_path / "knot", tmp_path / "missing"]
    assert [(type(x), x.source) for x in read_runs(paths)] == [(UnreadFile, str(p)) for p in paths]


def test_a_folder_without_logs_is_reported(tmp_path):
    assert list(read_runs([tmp_path])) == [
        UnreadFile(str(tmp_path), "this folder holds no agent logs")
    ]


def test_memory_does_not_grow_with_the_rows_of_a_file(tmp_path):
    path = write(tmp_path / "a.jsonl", (ROW[:-1] + f', "pad": "{"x" * 20_000}"}}\n') * 500)
    tracemalloc.start()
    count = sum(isinstance(found, FoundRun) for found in read_runs([path]))
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 500
    assert peak < path.stat().st_size / 10


@pytest.mark.parametrize(
    ("name", "content", "solved"),
    [
        ("verifier/reward.txt", "1\r\n".encode("utf-16"), True),
        ("verifier/reward.txt", "0.5", False),
        ("verifier/reward.txt", "", None),
        ("verifier/reward.json", {"reward": 1, "style": 0}, True),
        ("result.json", {"verifier_result": {"rewards": {"reward": 0}}}, False),
        ("agent/x-1.report.json", {"resolved": True}, True),
        ("agent/report.json", {"resolved": False}, False),
        ("agent/report.json", {"x-1": {"resolved": True}}, True),
        ("agent/report.json", {"x-2": {"resolved": True}}, None),
        ("agent/report.json", {"resolved_ids": ["x-2"], "unresolved_ids": ["x-1"]}, False),
    ],
)
def test_the_outcome_comes_from_a_sidecar(tmp_path, name, content, solved):
    write(tmp_path / "agent/x-1.traj.json", CHAT)
    write(tmp_path / name, content)
    [run] = read_runs([tmp_path])
    assert run.trajectory.solved is solved
    assert bool(run.trajectory.warnings) == (content == "")


def test_a_report_that_names_no_run_is_not_given_to_several(tmp_path):
    for name, content in ("a.json", CHAT), ("b.json", CHAT), ("report.json", {"resolved": True}):
        write(tmp_path / name, content)
    assert [run.trajectory.solved for run in read_runs([tmp_path])] == [None, None]


def test_a_trial_that_timed_out_was_stopped_by_a_limit(tmp_path):
    write(tmp_path / "agent/trajectory.json", CHAT)
    write(tmp_path / "result.json", {"exception_info": {"exception_type": "AgentTimeoutError"}})
    assert [run.trajectory.ending for run in read_runs([tmp_path])] == ["limit"]


def test_each_sample_of_an_inspect_archive_is_a_run_and_a_damaged_one_spoils_no_other(tmp_path):
    call = {"id": "a", "function": "bash", "arguments": {"cmd": "attachment://k"}}
    sample = {"epoch": 1, "attachments": {"k": "make"}}
    with zipfile.ZipFile(tmp_path / "a.eval", "w") as archive:
        archive.writestr("header.json", json.dumps({"eval": {"task": "t", "model": "m"}}))
        archive.writestr("samples/1.json", "{")
        events = {"id": 2, "events": [call | {"event": "tool"}], "limit": {"type": "token"}}
        archive.writestr("samples/2.json", json.dumps(sample | events))
        messages = {"id": 3, "messages": [{"role": "assistant", "tool_calls": [call]}]}
        archive.writestr("samples/3.json", json.dumps(sample | messages))
    damaged, *runs = read_runs([tmp_path])
    assert "samples/1.json" in damaged.cause
    assert [(r.source[-4:], r.trajectory.steps[0].command, r.trajectory.ending) for r in runs] == [
        ("#2/1", "make", "limit"),
        ("#3/1", "make", None),
    ]
