"""OpenHands before its SDK: a list of actions and observations, or an evaluation's row with one."""

from ledger.runners.trajectories import harness_errors, outcomes
from ledger.runners.trajectories.builder import TrajectoryBuilder
from ledger.runners.trajectories.fields import Object, at, exit_code, mapping, objects, text
from ledger.runners.trajectories.formats import openhands_sdk
from ledger.runners.trajectories.tools import tool_schemas
from ledger.stages.agent.trajectory import Trajectory
from ledger.strictjson import Json

_NO_CALLS = "message", "system", "recall", "change_agent_state", "null", "condensation"


def recognises(value: Json) -> bool:
    if isinstance(value, dict):
        if "history" in value and "instance_id" in value and "test_result" in value:
            return True  # even with no events, as when a run failed to start
        value = value.get("history")
        if openhands_sdk.recognises(value):
            return True
    events = _events(value[:20]) if isinstance(value, list) else ()
    return any("source" in e and (("action" in e and "args" in e) or "extras" in e) for e in events)


def read(value: Json) -> Trajectory:
    events = _events(value.get("history") if isinstance(value, dict) else value)
    run = openhands_sdk.read(events) if openhands_sdk.recognises(events) else _read(events)
    run.model = text(at(value, "metadata", "llm_config", "model")) or run.model
    run.statement = run.statement or text(at(value, "instruction"))
    run.solved = outcomes.recorded(value)
    run.changed = outcomes.patched(at(value, "test_result", "git_patch") or at(value, "git_patch"))
    if error := text(at(value, "error")):
        run.ending = outcomes.stopped(error)
    return run


def _events(history: Json) -> list[Object]:
    """Return the events as a flat list. The oldest logs pair each action with its observation."""
    if isinstance(history, list) and history and isinstance(history[0], list):
        return [event for pair in history for event in objects(pair)]
    return objects(history)


def _read(events: list[Object]) -> Trajectory:
    builder = TrajectoryBuilder("openhands")
    failure = ""
    for event in events:
        action, arguments = event.get("action"), mapping(event.get("args"))
        if action == "system":
            builder.run.tools = tool_schemas(arguments.get("tools"))
        elif action == "message":
            add = builder.say if event.get("source") == "agent" else builder.user
            add(text(arguments.get("content")))
            builder.spoke_last &= not arguments.get("wait_for_response")
        elif action and action not in _NO_CALLS and event.get("source") == "agent":
            _call(builder, event, arguments)
            failure = ""
        elif at(event, "extras", "agent_state") == "error":
            failure = text(at(event, "extras", "reason")) or "error"
        elif event.get("observation"):
            _observe(builder, event)
    return builder.close(outcomes.stopped(failure) if failure else builder.ending)


def _call(builder: TrajectoryBuilder, event: Object, arguments: Object) -> None:
    builder.say(text(arguments.get("thought")))
    metadata = mapping(event.get("tool_call_metadata"))
    response = mapping(metadata.get("model_response"))
    builder.run.model = builder.run.model or text(response.get("model")) or None
    for choice in objects(response.get("choices")):
        for call in objects(at(choice, "message", "tool_calls")):
            if call.get("id") == metadata.get("tool_call_id"):
                function = mapping(call.get("function"))
                builder.call(function.get("name"), function.get("arguments"), event.get("id"))
                return
    # Only the harness's own form of the call is left, which the tools' schemas do not describe.
    builder.run.tools = None
    given = {key: value for key, value in arguments.items() if key != "thought"}
    builder.call(event["action"], given, event.get("id"))


def _observe(builder: TrajectoryBuilder, event: Object) -> None:
    kind, content, extras = event["observation"], text(event.get("content")), event.get("extras")
    code = exit_code(at(extras, "metadata", "exit_code"))
    code = exit_code(at(extras, "exit_code")) if code is None else code
    refused = kind == "user_rejected"
    step = None
    if event.get("cause") is not None or kind in ("run", "read", "write", "edit"):
        failed = refused or kind == "error" or None
        # -1 stands for a command that is still running.
        code = None if code == -1 else code
        step = builder.answer(event.get("cause"), content, code=code, failed=failed)
    if step and (refused or "is NOT executed" in text(at(extras, "metadata", "suffix"))):
        step.ran = False
    elif not step and kind == "error" and harness_errors.rejects_reply(content):
        builder.waiting = []
        builder.reject(content)
    builder.set_folder(at(extras, "metadata", "working_dir"))
