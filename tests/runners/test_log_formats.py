import json

import pytest

from ledger.runners.trajectories.harness_text import unwrap
from ledger.runners.trajectories.outcomes import patched
from ledger.runners.trajectories.read import read_runs
from ledger.runners.trajectories.tools import step_of


@pytest.fixture
def read(tmp_path):
    def read(value):
        (tmp_path / "log").write_text(json.dumps(value))
        [run] = read_runs([tmp_path / "log"])
        return run.trajectory

    return read


def user(content):
    return {"role": "user", "content": content}


def agent(content):
    return {"role": "assistant", "content": content}


def exchange(tool, arguments, result):
    given = arguments if isinstance(arguments, str) else json.dumps(arguments)
    call = {"id": "call_0", "function": {"name": tool, "arguments": given}}
    answer = {"role": "tool", "tool_call_id": "call_0", "content": result}
    return [{"role": "assistant", "tool_calls": [call]}, answer]


@pytest.mark.parametrize(
    ("tool", "arguments", "kind", "command", "paths"),
    [
        ("shell", {"command": ["bash", "-lc", "ls | wc"]}, "shell", "ls | wc", []),
        ("shell", {"command": ["rm", "a b"]}, "shell", "rm 'a b'", []),
        ("shell", {"command": ["apply_patch", "x\n*** Add File: a\n+b"]}, "write", None, ["a"]),
        ("str_replace_editor", {"command": "view", "path": "a"}, "read", None, ["a"]),
        ("write_stdin", {"chars": ""}, "poll", None, []),
        ("write_stdin", {"chars": "y\n"}, "other", None, []),
        ("execute_bash", {"command": "y", "is_input": "true"}, "other", None, []),
        ("task_tracker", {"command": "plan"}, "other", None, []),
        ("mcp__files__read_file", {"path": "a"}, "read", None, ["a"]),
        ("never_seen", {"cmd": "make"}, "shell", "make", []),
        ("never_seen", {"path": "a", "content": "rm -rf /"}, "write", None, ["a"]),
    ],
)
def test_a_call_is_known_by_its_name_or_else_its_arguments(tool, arguments, kind, command, paths):
    step, _ = step_of(tool, arguments)
    assert (step.kind, step.command, step.paths) == (kind, command, paths)


@pytest.mark.parametrize(
    "result",
    [
        "<returncode>2</returncode>\n<output>\nno</output>",
        "Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code 2\nOutput:\nno",
        "no\n\n(exit_code=2)",
        "no\n[exit_code] 2\n[error] tool reported failure",
        "Exit code 2\nno",
        '{"output": "no", "metadata": {"exit_code": 2, "duration_seconds": 0.1}}',
    ],
)
def test_a_wrapper_gives_up_its_exit_code(read, result):
    [step] = read(exchange("bash", {"command": "x"}, result)).steps
    assert (step.result, step.exit) == ("no", 2)


@pytest.mark.parametrize(
    ("tool", "result", "malformed", "ran", "failed"),
    [
        ("Edit", "<tool_use_error>InputValidationError: no path", True, False, True),
        ("Edit", "Error: No such tool available: Edit", True, False, True),
        ("Edit", "<tool_use_error>File has not been read yet.", False, True, True),
        ("Edit", "ERROR:\nNo replacement was performed", False, True, True),
        ("Bash", "The user doesn't want to proceed with this tool use.", False, False, True),
        ("Bash", "Unknown tool gcc\n(exit_code=1)", False, True, False),
        ("Read", "1\tInputValidationError", False, True, False),
        ("Read", "Unknown function calls are logged.\n", False, True, False),
    ],
)
def test_only_a_bad_name_or_arguments_are_malformed(read, tool, result, malformed, ran, failed):
    [step] = read(exchange(tool, {"command": "x"}, result)).steps
    assert (bool(step.malformed), step.ran, step.failed) == (malformed, ran, failed)


def test_broken_and_misnamed_arguments_are_malformed_even_with_exit_0(read):
    good = exchange("bash", {"command": "true"}, "(exit_code=0)")
    misnamed = exchange("bash", {"cmd": "ls"}, "(no output)\n(exit_code=0)")
    run = read(good + good + misnamed + exchange("bash", '{"command": "l', ""))
    assert [bool(step.malformed) for step in run.steps] == [False, False, True, True]


def test_results_are_paired_by_id_whatever_their_order(read):
    uses = [{"type": "tool_use", "id": n, "name": "Read", "input": {"path": n}} for n in "ab"]
    results = [{"type": "tool_result", "tool_use_id": n, "content": n.upper()} for n in "ba"]
    tools = [{"name": "Read", "input_schema": {"type": "object"}}]
    run = read({"tools": tools, "messages": [agent(uses), agent(uses), user(results)]})
    assert [(step.paths, step.result) for step in run.steps] == [(["a"], "A"), (["b"], "B")]
    assert (run.format, run.tools) == ("anthropic-messages", {"Read": {"type": "object"}})


def test_a_fenced_block_is_a_call_only_if_a_harness_answers_it(read):
    advice = [user("How?"), agent("Try\n```bash\nrm -rf x\n```")]
    unanswered = read([*advice, user("Thanks")])
    assert not unanswered.steps
    assert "no tool call" in unanswered.warnings[0]
    [step] = read([*advice, user("<returncode>1</returncode>")]).steps
    assert (step.said, step.command, step.exit) == ("Try", "rm -rf x", 1)


def test_mini_swe_agent_records_rejected_replies_and_limits(read):
    messages = [user("Fix it"), agent("```bash\na\n```\n```bash\nb\n```"), user("One, please")]
    messages += [agent("```mswea_bash_command\na\n```"), user("<returncode>0</returncode>")]
    info = {"exit_status": "LimitsExceeded"}
    run = read({"trajectory_format": "mini-swe-agent-1.1", "info": info, "messages": messages})
    assert [(r.after, r.reason) for r in run.rejections] == [(0, "One, please")]
    assert ([step.command for step in run.steps], run.ending) == (["a"], "limit")


def atif(*turns):
    steps = [
        {"source": "agent", "message": said, "observation": {"results": [{"content": seen}]}}
        for said, seen in turns
    ]
    return {"schema_version": "ATIF-v1.7", "steps": steps}


def test_terminus_commands_each_get_their_part_of_the_screen(read):
    plan = json.dumps({"commands": [{"keystrokes": "cat a\n"}, {"keystrokes": "pwd\n"}]})
    screen = "New Terminal Output:\n$ cat a\nno a\n$ pwd\n/app\n"
    run = read(atif(("{oops", "Previous response had parsing errors: x"), (plan, screen)))
    assert [step.result for step in run.steps] == ["$ cat a\nno a\n", "$ pwd\n/app\n"]
    assert [rejection.after for rejection in run.rejections] == [0]


def test_function_tags_are_calls(read):
    call = "Look.\n<function=execute_bash>\n<parameter=command>ls</parameter>\n</function>"
    run = read(atif((call, "a.py"), ("<function=finish>", "")))
    assert [(s.kind, s.command) for s in run.steps] == [("shell", "ls"), ("finish", None)]
    assert run.ending == "finished"


def test_swe_agent_tells_editor_from_shell_and_a_forced_submission_from_a_claim(read):
    refusal = "Your bash command contained syntax errors and was NOT executed."
    entries = [
        {"action": "edit 1:1\nrm -rf /\nend_of_edit", "state": {"open_file": "/r/a.py"}},
        {"action": "str_replace_editor view 'a b.py'"},
        {"action": 'echo "a', "observation": refusal},
        {"action": "exit_cost"},
    ]
    run = read({"trajectory": entries, "info": {"exit_status": "submitted (exit_cost)"}})
    assert [(s.kind, s.command, s.paths, s.ran, s.malformed) for s in run.steps] == [
        ("write", None, ["/r/a.py"], True, None),
        ("read", None, ["a b.py"], True, None),
        ("shell", 'echo "a', [], False, None),
    ]
    assert run.ending == "limit"


@pytest.mark.parametrize(("completed", "ending"), [("true", "finished"), ("false", None)])
def test_an_agent_that_says_it_failed_claims_nothing(read, completed, ending):
    finish = {"source": "agent", "action": "finish", "args": {"task_completed": completed}}
    assert read([finish]).ending == ending


def test_openhands_sdk_tells_a_refusal_from_an_unknown_tool(read):
    call = {"kind": "ActionEvent", "tool_name": "terminal", "action": {"command": "ls"}}
    run = read(
        [
            call | {"tool_call_id": "a"},
            {"kind": "UserRejectObservation", "tool_call_id": "a", "rejection_reason": "No"},
            call | {"tool_call_id": "b", "tool_name": "x"},
            {"kind": "AgentErrorEvent", "tool_call_id": "b", "error": "Tool 'x' not found"},
        ]
    )
    assert [(s.ran, bool(s.malformed)) for s in run.steps] == [(False, False), (False, True)]


@pytest.mark.parametrize(
    ("last", "ending"), [("task_complete", "finished"), ("turn_aborted", None)]
)
def test_codex_is_finished_only_when_its_turn_completes(read, last, ending):
    lines = [("event_msg", {"type": "task_started"}), ("response_item", agent("Done"))]
    lines.append(("event_msg", {"type": last}))
    assert read([{"type": kind, "payload": payload} for kind, payload in lines]).ending == ending


@pytest.mark.parametrize(
    ("extra", "ending"),
    [({}, "finished"), ({"isSidechain": True}, None), ({"isApiErrorMessage": True}, "error")],
)
def test_claude_code_is_finished_only_by_the_main_agents_own_words(read, extra, ending):
    first = {"type": "user", "sessionId": "s", "message": user("Go")}
    last = {"type": "assistant", "sessionId": "s", "message": agent("Stop")}
    assert read([{"type": "summary"}, first, last | extra]).ending == ending


def test_an_error_that_a_person_pastes_is_no_rejection(read):
    said = [user("Go"), agent("Done"), user("Missing required argument: why do I get this?")]
    assert not read([{"type": m["role"], "sessionId": "s", "message": m} for m in said]).rejections


def test_an_unknown_speaker_is_not_passed_over_in_silence(read):
    run = read([*exchange("bash", {"command": "ls"}, ""), {"role": "Model", "content": "x"}])
    assert "found 'Model'" in run.warnings[0]
    run = read({"schema_version": "ATIF-v1.7", "steps": [{"source": "Agent"}]})
    assert "found 'Agent'" in run.warnings[0]


def test_a_patch_names_its_files_with_spaces_quotes_and_renames():
    headers = "a/x b/y b/x b/y", '"a/caf\\303\\251" "b/caf\\303\\251"', "a/old b/newer"
    patch = "".join(f"diff --git {header}\r\n+diff --git a/no b/no\n" for header in headers)
    assert patched(patch) == ["x b/y", "café", "old", "newer"]
    assert patched("an answer") is None


def test_a_result_with_separate_streams_is_read_as_their_text():
    assert unwrap('{"stdout": "a", "stderr": "b", "exit_code": 2}') == ("a\nb", 2, False)
