"""Showing raw events."""

import sys
import textwrap
from collections import deque
from collections.abc import Iterable

import msgspec

from ledger import Event, InputError
from ledger.api.cli.terminal import note, one_line, say, say_json
from ledger.blobs import digest_of, is_sealed, to_text
from ledger.events import RESERVED, parse
from ledger.stages.events.log import StudyLog

_BULKY = ("environment", "uses", "effect", "endorsement")
_LINE = 200
_CONTENT = 20_000


def list_events(
    log: StudyLog, stage: str | None, kind: str | None, last: int | None, as_json: bool
) -> None:
    events: Iterable[Event] = (
        event
        for event in log.browse()
        if (kind is None or kind in event.type) and (stage is None or _stage_of(event) == stage)
    )
    if last is not None:
        events = deque(events, maxlen=min(last, sys.maxsize))
    if as_json:
        say_json({"events": list(events)})
        return
    line = ""
    for event in events:
        gist = (f"[by {event.by}] " if event.by else "") + _gist(event)
        line = one_line(f"{event.seq:>6}  {event.time[:19]}Z  {event.type:<22}  {gist}")
        say(line if len(line) <= _LINE else line[: _LINE - 1] + "…")
    if not line:
        note("No event matches. `ledger status` lists the stages, and `ledger log` every event.")


def show_event(log: StudyLog, seq: int, as_json: bool) -> None:
    if (body := log.store.body(seq)) is None:
        raise InputError(f"there is no event {seq}: the log has events 0 to {log.store.size() - 1}")
    event = parse(seq, body)
    contents = _contents(log, event)
    if as_json:
        say_json({"event": event, "contents": contents})
        return
    say_json(event)
    for name, text in contents.items():
        more = f"\n… ({len(text):,} characters; --json has all)" if len(text) > _CONTENT else ""
        say(f"\n{one_line(name)}:\n{textwrap.indent(text[:_CONTENT].rstrip() + more, '    ')}")


def _contents(log: StudyLog, event: Event) -> dict[str, str]:
    seal = None
    if any(map(is_sealed, event.blobs.values())):
        seal = log.history().stage(_stage_of(event) or "").frozen.seal
    contents = {}
    for name, ref in event.blobs.items():
        stored = log.store.blob(digest_of(ref))
        if stored is None or (is_sealed(ref) and seal is None):
            contents[name] = "(redacted or missing)" if stored is None else "(sealed)"
        else:
            contents[name] = to_text(seal.open(stored) if seal and is_sealed(ref) else stored)
    return contents


def _stage_of(event: Event) -> str | None:
    data = event.data if event.type.startswith(RESERVED) else None
    return data.get("stage") if isinstance(data, dict) else None


def _gist(event: Event) -> str:
    data = event.data
    if not isinstance(data, dict):
        return to_text(bytes(event.raw_data))
    return " ".join(
        f"{key}={value if isinstance(value, str) else msgspec.json.encode(value).decode()}"
        for key, value in data.items()
        if not (event.type.startswith(RESERVED) and key in _BULKY)
    )
