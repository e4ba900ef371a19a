"""The formats, in the order in which they are tried. A new one is a module and a line here."""

from collections.abc import Callable
from importlib import import_module

from ledger.runners.trajectories.fields import mapping
from ledger.stages.agent.trajectory import Trajectory
from ledger.strictjson import Json

# Each module's `recognises` and `read` take one run: a JSON value, or the list of a session's
# lines. Inspect's logs are archives of many runs, which `read_runs` opens first.
FORMATS = {
    "atif": "ATIF",
    "mini_swe_agent": "mini-swe-agent",
    "swe_agent": "SWE-agent",
    "openhands": "OpenHands, OpenHands SDK",
    "codex": "Codex",
    "claude_code": "Claude Code",
    "responses": "OpenAI Responses",
    "messages": "OpenAI or Anthropic messages",
}
_MODULES = [import_module(f"{__package__}.{name}") for name in FORMATS]


def reader_of(value: Json) -> Callable[[Json], Trajectory] | None:
    return next((module.read for module in _MODULES if module.recognises(value)), None)


def unknown_format(value: Json) -> str:
    """Return an error message that says what was found instead of a log."""
    listed = isinstance(value, list) and bool(value)
    found = f"{value!r:.40}"
    if keys := ", ".join(list(mapping(value[0] if listed else value))[:6]):
        found = f"{'a list of objects' if listed else 'an object'} with the keys {keys:.200}"
    names = ", ".join(FORMATS.values())
    return f"unknown format: found {found}; expected a log of Inspect AI, {names}"
