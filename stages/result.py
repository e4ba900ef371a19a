"""The base of what `Study`'s methods return, whichever layer makes it."""

from typing import Any

import msgspec


class Result(msgspec.Struct, frozen=True):
    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints with `--json`."""
        return msgspec.json.decode(msgspec.json.encode(self), type=dict[str, Any])
