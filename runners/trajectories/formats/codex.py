"""Codex CLI's rollouts: Responses items, among lines that describe the session."""

from ledger.runners.trajectories import outcomes
from ledger.runners.trajectories.builder import TrajectoryBuilder
from ledger.runners.trajectories.fields import mapping, objects, text
from ledger.runners.trajectories.formats import responses
from ledger.stages.agent.trajectory import Ending, Trajectory
from ledger.strictjson import Json

_LINES = "session_meta", "turn_context", "response_item", "event_msg"


def recognises(value: Json) -> bool:
    lines = objects(value[:20]) if isinstance(value, list) else ()
    return any(line.get("type") in _LINES and "payload" in line for line in lines)


def read(value: Json) -> Trajectory:
    builder = TrajectoryBuilder("codex", attended=True)
    ending: Ending | None = None
    marks_turns = False  # older versions record neither the start nor the end of a turn
    for line in objects(value):
        kind, payload = line.get("type"), mapping(line.get("payload"))
        if kind == "response_item":
            responses.add_item(builder, payload)
            if payload.get("type") != "message":
                ending = None
        elif kind in ("session_meta", "turn_context"):
            builder.set_folder(payload.get("cwd"))
            builder.set_model(payload.get("model"))
        elif kind == "event_msg":
            match payload.get("type"):
                case "task_started" | "turn_started" | "turn_aborted":
                    ending, marks_turns = None, True
                case "task_complete" | "turn_complete":
                    ending = ending or builder.ending
                case "error":
                    ending = outcomes.stopped(text(payload.get("message")))
    return builder.close(ending if marks_turns else ending or builder.ending)
