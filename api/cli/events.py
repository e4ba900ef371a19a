"""Showing raw events."""

import textwrap
from collections.abc import Iterable

import msgspec

from ledger import Event
from ledger.api.cli.terminal import note, one_line, say, say_json
from ledger.blobs import to_text
from ledger.events import RESERVED

_BULKY = ("environment", "uses", "effect", "endorsement")
_LINE = 200
_CONTENT = 20_000


def list_events(events: Iterable[Event]) -> None:
    line = ""
    for event in events:
        gist = (f"[by {event.by}] " if event.by else "") + _gist(event)
        line = one_line(f"{event.seq:>6}  {event.time[:19]}Z  {event.type:<22}  {gist}")
        say(line if len(line) <= _LINE else line[: _LINE - 1] + "…")
    if not line:
        note("No event matches. `ledger status` lists the stages, and `ledger log` every event.")


def show_event(event: Event, contents: dict[str, str]) -> None:
    say_json(event)
    for name, text in contents.items():
        more = f"\n… ({len(text):,} characters; --json has all)" if len(text) > _CONTENT else ""
        say(f"\n{one_line(name)}:\n{textwrap.indent(text[:_CONTENT].rstrip() + more, '    ')}")


def _gist(event: Event) -> str:
    data = event.data
    if not isinstance(data, dict):
        return to_text(bytes(event.raw_data))
    return " ".join(
        f"{key}={value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for key, value in data.items()
        if not (event.type.startswith(RESERVED) and key in _BULKY)
    )
