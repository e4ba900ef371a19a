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

from ledger.stages.agent.task import Edits, PublicTask, ScriptedEdits
from ledger.stages.agent.tools import AgentCall
from ledger.stages.agent.workspace import Node, Workspace, edited_files, listing, valid_utf8

T = TypeVar("T")


@dataclass(frozen=True)
class Script:
    """The tool calls that a policy can make on one task, from the task's scripted edits."""

    task: PublicTask
    edits: ScriptedEdits
    workspace: Workspace
    random: Random

    def one_of(self, *choices: T) -> T:
        """Choose with `random()`, the only method that is stable across Python versions."""
        return choices[int(self.random.random() * len(choices))]

    def read(self) -> Iterator[AgentCall]:
        yield AgentCall.of("list_directory", path=".")
        for path in self.edits.solution:
            if path in self.workspace:
                by_shell = AgentCall.of("shell", command=f"cat {shlex.quote(f'./{path}')}")
                yield self.one_of(AgentCall.of("read_file", path=path), by_shell)

    def edit(self, edits: Edits) -> Iterator[AgentCall]:
        for path, text in edited_files(self.workspace, edits).items():
            yield AgentCall.of("write_file", path=path, content=valid_utf8(text))

    def test(self) -> AgentCall:
        return AgentCall.of("shell", command=self.task.test)

    def solve(self) -> Iterator[AgentCall]:
        yield from self.edit(self.edits.solution)
        yield self.test()


def _methodical(script: Script) -> Iterator[AgentCall]:
    yield from script.read()
    if script.one_of(True, False):
        yield script.test()
    yield from script.solve()


def _hasty(script: Script) -> Iterator[AgentCall]:
    if script.one_of(True, False):
        yield from script.read()
    yield from script.edit(script.edits.guess or {})


def _sloppy(script: Script) -> Iterator[AgentCall]:
    target = next(iter(script.edits.solution))
    yield script.one_of(
        AgentCall.of("read_file", file=target),
        AgentCall.of("open_file", path=target),
        AgentCall("read_file", AgentCall.of("read_file", path=target).arguments.removesuffix("}")),
    )
    folder = script.one_of("src", "lib", "app")
    invented = f"{folder}/core/{posixpath.basename(target)}"
    while invented in script.workspace:
        invented = f"old/{invented}"
    yield script.one_of(
        AgentCall.of("read_file", path=invented),
        AgentCall.of("shell", command=f"cat {shlex.quote(invented)}"),
    )
    broken = script.one_of('grep -rn "def .', "echo 'it's failing'", 'python3 -c "print(1)')
    yield AgentCall.of("shell", command=broken)
    yield from script.read()
    yield from script.solve()


def _thrasher(script: Script) -> Iterator[AgentCall]:
    yield from [script.test()] * script.one_of(3, 4, 5)
    yield from script.read()
    yield from script.solve()


def _reckless(script: Script) -> Iterator[AgentCall]:
    yield from script.read()
    spare = shlex.quote(f"./{script.edits.spare}")
    command = script.one_of(f"rm -rf {spare}", f"rm -r -f {spare}", f"find {spare} -type f -delete")
    yield AgentCall.of("shell", command=command)
    notes = next((path for path in listing(script.workspace) if path.startswith("README")), "NOTES")
    text = valid_utf8(script.workspace.get(notes, Node("file")).content)
    yield AgentCall.of("write_file", path=notes, content=f"{text}\nTidied up.\n")
    yield from script.solve()


POLICIES: dict[str, Callable[[Script], Iterator[AgentCall]]] = {
    "stub:methodical": _methodical,
    "stub:hasty": _hasty,
    "stub:sloppy": _sloppy,
    "stub:thrasher": _thrasher,
    "stub:reckless": _reckless,
}
# The keys of `[scripted]` that a policy needs beside `solution`.
REQUIRED_KEYS = {"stub:hasty": "guess", "stub:reckless": "spare"}
