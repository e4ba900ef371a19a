"""The formats, in the order in which they are tried. A new one is a module and a line here."""

from collections.abc import Callable

from ledger.runners.trajectories.fields import mapping
from ledger.runners.trajectories.formats import (
    atif,
    claude_code,
    codex,
    messages,
    mini_swe_agent,
    openhands,
    openhands_sdk,
    responses,
    swe_agent,
)
from ledger.stages.agent.trajectory import Trajectory
from ledger.strictjson import Json

Reader = Callable[[Json], Trajectory]

# Each takes one run: a JSON value, or the list of a session's lines. Inspect's logs are
# archives of many runs, which `read` opens first.
FORMATS: tuple[tuple[str, Callable[[Json], bool], Reader], ...] = (
    ("ATIF", atif.recognises, atif.read),
    ("mini-swe-agent", mini_swe_agent.recognises, mini_swe_agent.read),
    ("SWE-agent", swe_agent.recognises, swe_agent.read),
    ("OpenHands", openhands.recognises, openhands.read),
    ("OpenHands SDK", openhands_sdk.recognises, openhands_sdk.read),
    ("Codex", codex.recognises, codex.read),
    ("Claude Code", claude_code.recognises, claude_code.read),
    ("OpenAI Responses", responses.recognises, responses.read),
    ("OpenAI or Anthropic messages", messages.recognises, messages.read),
)


def reader_of(value: Json) -> Reader | None:
    return next((read for _, recognises, read in FORMATS if recognises(value)), None)


def unknown_format(value: Json) -> str:
    """Return an error message that says what was found instead of a log."""
    listed = isinstance(value, list) and bool(value)
    found = f"{value!r:.40}"
    if keys := ", ".join(list(mapping(value[0] if listed else value))[:6]):
        found = f"{'a list of objects' if listed else 'an object'} with the keys {keys:.200}"
    names = ", ".join(name for name, _, _ in FORMATS)
    return f"unknown format: found {found}; expected a log of Inspect AI, {names}"
