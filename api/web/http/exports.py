"""Keeping a spreadsheet from running the text in Datasette's CSV exports as formulas."""

import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_CELL = re.compile(rb'"(?:[^"]++|"")*+"|[^,\r\n]+')
_FORMULA = re.compile(rb'("?)([-=+@\t\r].*)', re.DOTALL)
_NEGATIVE = re.compile(rb"-(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?")


class Defuser:
    """Takes CSV in pieces that may end anywhere, and gives it back in whole rows."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, piece: bytes, *, last: bool) -> bytes:
        text = self._held + piece
        end = len(text) if last else text.rfind(b"\n") + 1
        if not last and text.count(b'"', 0, end) % 2:  # that newline is inside a cell
            end = 0
        self._held = text[end:]
        return _CELL.sub(_as_text, text[:end])


def _as_text(cell: re.Match[bytes]) -> bytes:
    formula = _FORMULA.fullmatch(cell[0])
    return (
        formula[1] + b"'" + formula[2] if formula and not _NEGATIVE.fullmatch(cell[0]) else cell[0]
    )


class SafeExports:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # By suffix alone, since Datasette takes many spellings of a database's name.
        if not scope.get("path", "").endswith(".csv"):
            return await self._app(scope, receive, send)
        defuser: Defuser | None = None

        async def send_defused(message: Message) -> None:
            nonlocal defuser
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                plain = headers.get("content-type", "").startswith(("text/csv", "text/plain"))
                if plain or ".csv" in headers.get("content-disposition", ""):
                    defuser = Defuser()
                    del headers["content-length"]
            elif defuser:
                last = not message.get("more_body")
                message["body"] = defuser.feed(message.get("body", b""), last=last)
            await send(message)

        return await self._app(scope, receive, send_defused)
