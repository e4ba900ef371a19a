"""Harbor's Agent Trajectory Interchange Format, version 1."""

from ledger import InputError
from ledger.runners.trajectories import harness_text
from ledger.runners.trajectories.builder import TrajectoryBuilder
from ledger.runners.trajectories.fields import Object, at, exit_code, objects, text, words
from ledger.runners.trajectories.tools import tool_schemas
from ledger.stages.agent.trajectory import Trajectory
from ledger.strictjson import Json


def recognises(value: Json) -> bool:
    return _version(value).startswith("ATIF")


def read(value: Json) -> Trajectory:
    if not (version := _version(value)).startswith("ATIF-v1") or not isinstance(value, dict):
        raise InputError(f"{version:.40} is not supported; export the run as ATIF v1")
    if not isinstance(value.get("steps"), list):
        raise InputError("expected an ATIF trajectory with a list of steps, found none")
    builder = TrajectoryBuilder("atif")
    builder.set_model(at(value, "agent", "model_name"))
    builder.run.tools = tool_schemas(at(value, "agent", "tool_definitions"))
    builder.set_folder(at(value, "agent", "extra", "cwd"))
    steps = objects(value["steps"])
    builder.check_speakers(steps, "source", ("agent", "user", "system"))
    as_text = not any(step.get("tool_calls") for step in steps)
    for step in steps:
        if step.get("source") == "user":
            if not (step.get("is_copied_context") and builder.run.statement):
                builder.user(words(step.get("message")))
        elif step.get("source") == "agent" and not step.get("is_copied_context"):
            builder.set_model(step.get("model_name"))
            _turn(builder, step, as_text=as_text)
    if inner := len(objects(value.get("subagent_trajectories"))):
        builder.run.warnings.append(f"the calls of {inner} embedded subagents are not counted")
    if following := text(value.get("continued_trajectory_ref")):
        builder.run.warnings.append(f"the run continues in {following}, which is read separately")
    return builder.close(None if following else builder.ending)


def _version(value: Json) -> str:
    match value:
        case {"schema_version": str(version)} if value.get("type") != "meta":
            return version
        case [{"type": "meta"} as first, *_] if "role" not in first:
            return "ATIF v2 (a draft)"
    return ""


def _turn(builder: TrajectoryBuilder, step: Object, *, as_text: bool) -> None:
    results = objects(at(step, "observation", "results"))
    calls = objects(step.get("tool_calls"))
    message = words(step.get("message"))
    first = words(results[0].get("content")) if results else ""
    if not calls and harness_text.rejects_reply(first):
        builder.say(message)
        builder.reject(first)
        return
    if as_text:
        builder.say_and_act(message, fenced=bool(results))
    else:
        builder.say(message)
    for call in calls:
        builder.call(call.get("function_name"), call.get("arguments"), call.get("tool_call_id"))
    unnamed = []
    for result in results:
        content = words(result.get("content"))
        failed = at(result, "extra", "is_error") is True or None
        code = exit_code(at(result, "extra", "exit_code"))
        call_id = result.get("source_call_id")
        if call_id is None and len(results) != len(builder.waiting):  # else they pair in order
            unnamed.append(content)
        else:
            builder.answer(call_id, content, code=code, failed=failed)
    if unnamed:
        builder.answer_all("\n".join(unnamed))
