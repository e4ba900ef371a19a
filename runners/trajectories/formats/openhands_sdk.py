"""The events of OpenHands' SDK, each of which names its `kind`."""

from ledger.runners.trajectories import outcomes
from ledger.runners.trajectories.builder import TrajectoryBuilder
from ledger.runners.trajectories.fields import Object, at, exit_code, mapping, objects, text, words
from ledger.stages.agent.trajectory import Trajectory
from ledger.strictjson import Json

_KINDS = "SystemPromptEvent", "MessageEvent", "ActionEvent", "ObservationEvent"


def recognises(value: Json) -> bool:
    return isinstance(value, list) and any(at(event, "kind") in _KINDS for event in value[:20])


def read(value: Json) -> Trajectory:
    builder = TrajectoryBuilder("openhands")
    names: list[str] = []
    failure = ""
    for event in objects(value):
        call_id = event.get("tool_call_id")
        match event.get("kind"):
            case "SystemPromptEvent":
                names = [_name(tool) for tool in objects(event.get("tools"))]
            case "MessageEvent":
                add = builder.say if event.get("source") == "agent" else builder.user
                add(words(at(event, "llm_message", "content")))
            case "ActionEvent":
                builder.say(words(event.get("thought")))
                call = at(event, "tool_call", "function") or event.get("tool_call")
                given = at(call, "arguments")
                builder.call(event.get("tool_name"), given or event.get("action"), call_id)
                failure = ""
            case "ObservationEvent":
                _observe(builder, call_id, mapping(event.get("observation")))
            case "AgentErrorEvent":
                if not builder.answer(call_id, text(event.get("error")), failed=True):
                    builder.reject(text(event.get("error")))
            case "UserRejectObservation":
                reason = text(event.get("rejection_reason"))
                if step := builder.answer(call_id, reason, failed=True):
                    step.ran = False
            case "ConversationErrorEvent":
                failure = f"{text(event.get('code'))} {text(event.get('detail'))}"
    # A title need not be the name that is called, so the calls that worked must bear the list out.
    worked = {step.tool for step in builder.run.steps if not step.malformed}
    if names and all(names) and worked <= set(names):
        builder.run.tools = dict.fromkeys(names)
    return builder.close(outcomes.stopped(failure) if failure else builder.ending)


def _name(tool: Object) -> str:
    return text(at(tool, "mcp_tool", "name") or tool.get("name") or tool.get("title"))


def _observe(builder: TrajectoryBuilder, call_id: Json, observation: Object) -> None:
    code = exit_code(observation.get("exit_code"))
    content = words(observation.get("content") or observation.get("output"))
    failed = bool(observation.get("is_error")) or None
    builder.answer(call_id, content, code=None if code == -1 else code, failed=failed)
    builder.set_folder(at(observation, "metadata", "working_dir"))
