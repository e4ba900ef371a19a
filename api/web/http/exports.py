"""Escaping of Datasette's CSV exports, so that a spreadsheet runs no cell as a formula.

The `csv` module cannot do this: it reads no stream in pieces, and its limit on the size of a cell
is one setting for the whole process.
"""

import re

from starlette.datastructures import MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_CELL = re.compile(rb'"(?:[^"]++|"")*+"|[^,\r\n]+')
_NEGATIVE = rb"-(?:\d++\.?\d*+|\.\d++)(?:[eE][-+]?\d++)?"
_FORMULA_START = re.compile(rb'\A(?!%s\Z)("?)(?=[-=+@\t\r])' % _NEGATIVE)


class FormulaEscaper:
    """A CSV filter that puts an apostrophe before each formula. Pieces may end anywhere."""

    def __init__(self) -> None:
        self._held = b""

    def feed(self, piece: bytes, *, last: bool) -> bytes:
        text = self._held + piece
        end = len(text) if last else text.rfind(b"\n") + 1
        if not last and text.count(b'"', 0, end) % 2:  # that newline is inside a cell
            end = 0
        self._held = text[end:]
        return _CELL.sub(lambda cell: _FORMULA_START.sub(rb"\1'", cell[0]), text[:end])


class CsvEscapeMiddleware:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # By suffix alone, since Datasette takes many spellings of a database's name.
        if not scope.get("path", "").endswith(".csv"):
            return await self._app(scope, receive, send)
        escaper: FormulaEscaper | None = None

        async def send_escaped(message: Message) -> None:
            nonlocal escaper
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                plain = headers.get("content-type", "").startswith(("text/csv", "text/plain"))
                if plain or ".csv" in headers.get("content-disposition", ""):
                    escaper = FormulaEscaper()
                    del headers["content-length"]
            elif escaper:
                last = not message.get("more_body")
                message["body"] = escaper.feed(message.get("body", b""), last=last)
            await send(message)

        return await self._app(scope, receive, send_escaped)
