"""A workspace as a value. A step takes one and returns its changes, so any run can be resumed."""

import difflib
import json
from collections.abc import Mapping
from typing import Literal, TypeVar

import msgspec
from msgspec import Struct

from ledger.stages.agent.task import Edits

ROOT = "/tmp/workspace"  # as the agent sees it
_SCRATCH = "../"  # the rest of /tmp, which lasts from step to step too


class Node(Struct, frozen=True, array_like=True):
    kind: Literal["file", "program", "folder", "link"]
    content: str = ""  # bytes that are not UTF-8 stand as lone surrogates

    @classmethod
    def of(cls, text: str) -> "Node":
        return cls("program" if text.startswith("#!") else "file", text)


Workspace = dict[str, Node]  # by path from ROOT, with the last changed last
Changes = dict[str, Node | None]  # None for what was removed
T = TypeVar("T")


def encode(value: object) -> bytes:
    """Encode as JSON that keeps lone surrogates, and can be searched for a leaked secret."""
    return json.dumps(msgspec.to_builtins(value)).encode()


def decode(content: bytes, kind: type[T]) -> T:
    return msgspec.convert(json.loads(content), kind)


def valid_utf8(text: str) -> str:
    """Return the text with "?" for lone surrogates, which come from binary files and models."""
    return text.encode(errors="replace").decode()


def after(workspace: Workspace, changes: Changes) -> Workspace:
    kept = {path: node for path, node in workspace.items() if path not in changes}
    return kept | {path: node for path, node in changes.items() if node}


def overlaid(workspace: Workspace, files: Mapping[str, str]) -> Workspace:
    """Return the workspace with these files, replacing whatever the agent left in their way."""

    def is_in_the_way(path: str, node: Node) -> bool:
        return any(
            path.startswith(f"{name}/") or (name.startswith(f"{path}/") and node.kind != "folder")
            for name in files
        )

    changes: Changes = {path: None for path, node in workspace.items() if is_in_the_way(path, node)}
    return after(workspace, changes | {path: Node.of(text) for path, text in files.items()})


def edited_files(workspace: Workspace, edits: Edits) -> dict[str, str]:
    """Return the edited files' texts. Raise ValueError unless each old text occurs exactly once."""
    texts = {path: workspace.get(path, Node("file")).content for path in edits}
    for path, replacements in edits.items():
        for old, new in replacements:
            if (count := texts[path].count(old)) != 1:
                raise ValueError(f"{path}: it holds {old!r:.60} {count} times, and not once")
            texts[path] = texts[path].replace(old, new)
    return texts


def listing(workspace: Workspace) -> list[str]:
    return sorted(
        path
        for path, node in workspace.items()
        if node.kind != "folder" and not path.startswith(_SCRATCH)
    )


def changed(old: Workspace, new: Workspace) -> list[str]:
    paths = {*listing(old), *listing(new)}
    return sorted(path for path in paths if old.get(path) != new.get(path))


def diff(old: Workspace, new: Workspace) -> str:
    lines: list[str] = []
    for path in changed(old, new):
        source = f"a/{path}" if path in old else "/dev/null"
        target = f"b/{path}" if path in new else "/dev/null"
        before, now = _lines(old.get(path)), _lines(new.get(path))
        found = list(difflib.unified_diff(before, now, source, target, lineterm=""))
        lines += found or [f"--- {source}", f"+++ {target}", "(no line of text differs)"]
    return "".join(f"{line}\n" for line in lines)


def _lines(node: Node | None) -> list[str]:
    if node is None or not node.content:
        return []
    if "\0" in node.content:
        return ["(not text)"]
    return valid_utf8(node.content).removesuffix("\n").split("\n")
