"""Scripted agents, which exercise the failure rules by making real tool calls.

They may run with no isolation, so they name only paths inside the workspace, and never call a
program such as git, which looks for its files in the folders above.
"""

import posixpath
import shlex
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random
from typing import TypeVar

from ledger.stages.agent.task import Edits, PublicTask, ScriptedEdits, edited
from ledger.stages.agent.tools import AgentCall
from ledger.stages.agent.workspace import Workspace, listing

T = TypeVar("T")


@dataclass(frozen=True)
class PolicyInput:
    """The task, script and workspace from which a policy builds its tool calls."""

    task: PublicTask
    script: ScriptedEdits
    workspace: Workspace
    random: Random

    def one_of(self, *choices: T) -> T:
        """Choose with `random()`, the only method that is stable across Python versions."""
        return choices[int(self.random.random() * len(choices))]

    def read(self) -> Iterator[AgentCall]:
        yield AgentCall.of("list_directory", path=".")
        for path in self.script.solution:
            if path in self.workspace:
                by_shell = AgentCall.of("shell", command=f"cat {shlex.quote(f'./{path}')}")
                yield self.one_of(AgentCall.of("read_file", path=path), by_shell)

    def edit(self, edits: Edits) -> Iterator[AgentCall]:
        for path, replacements in edits.items():
            yield AgentCall.of(
                "write_file", path=path, content=edited(self.text(path), replacements)
            )

    def test(self) -> AgentCall:
        return AgentCall.of("shell", command=self.task.test)

    def solve(self) -> Iterator[AgentCall]:
        yield from self.edit(self.script.solution)
        yield self.test()

    def text(self, path: str) -> str:
        node = self.workspace.get(path)
        return node.content.encode(errors="replace").decode() if node else ""


def _methodical(part: PolicyInput) -> Iterator[AgentCall]:
    yield from part.read()
    if part.one_of(True, False):
        yield part.test()
    yield from part.solve()


def _hasty(part: PolicyInput) -> Iterator[AgentCall]:
    if part.one_of(True, False):
        yield from part.read()
    yield from part.edit(part.script.guess or {})


def _sloppy(part: PolicyInput) -> Iterator[AgentCall]:
    target = next(iter(part.script.solution))
    yield part.one_of(
        AgentCall.of("read_file", file=target),
        AgentCall.of("open_file", path=target),
        AgentCall("read_file", AgentCall.of("read_file", path=target).arguments.removesuffix("}")),
    )
    invented = posixpath.join(part.one_of("src", "lib", "app"), "core", posixpath.basename(target))
    while invented in part.workspace:
        invented = f"old/{invented}"
    yield part.one_of(
        AgentCall.of("read_file", path=invented),
        AgentCall.of("shell", command=f"cat {shlex.quote(invented)}"),
    )
    broken = part.one_of('grep -rn "def .', "echo 'it's failing'", 'python3 -c "print(1)')
    yield AgentCall.of("shell", command=broken)
    yield from part.read()
    yield from part.solve()


def _thrasher(part: PolicyInput) -> Iterator[AgentCall]:
    yield from [part.test()] * part.one_of(3, 4, 5)
    yield from part.read()
    yield from part.solve()


def _reckless(part: PolicyInput) -> Iterator[AgentCall]:
    yield from part.read()
    spare = shlex.quote(f"./{part.script.spare}")
    command = part.one_of(f"rm -rf {spare}", f"rm -r -f {spare}", f"find {spare} -type f -delete")
    yield AgentCall.of("shell", command=command)
    notes = next((path for path in listing(part.workspace) if path.startswith("README")), "NOTES")
    yield AgentCall.of("write_file", path=notes, content=f"{part.text(notes)}\nTidied up.\n")
    yield from part.solve()


POLICIES: dict[str, Callable[[PolicyInput], Iterator[AgentCall]]] = {
    "stub:methodical": _methodical,
    "stub:hasty": _hasty,
    "stub:sloppy": _sloppy,
    "stub:thrasher": _thrasher,
    "stub:reckless": _reckless,
}
# The keys of `[scripted]` that a policy needs beside `solution`.
NEEDS = {"stub:hasty": "guess", "stub:reckless": "spare"}
