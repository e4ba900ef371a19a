"""An agent's five tools, its calls to them, and the sandbox's requests and results."""

from dataclasses import dataclass

import msgspec
from msgspec import Struct

from ledger.stages.agent.trajectory import Kind
from ledger.stages.agent.workspace import Changes, Workspace
from ledger.stages.models.structured import closed_object
from ledger.strictjson import Json


@dataclass(frozen=True)
class Tool:
    kind: Kind
    description: str
    parameters: tuple[str, ...]  # all required, and all text

    @property
    def schema(self) -> dict[str, Json]:
        return closed_object({name: {"type": "string"} for name in self.parameters})


TOOLS = {
    "shell": Tool("shell", "Run a command in a new shell, in the workspace.", ("command",)),
    "read_file": Tool("read", "Read a text file.", ("path",)),
    "write_file": Tool("write", "Create a file, or replace all of it.", ("path", "content")),
    "list_directory": Tool("list", "List what a folder holds.", ("path",)),
    "finish": Tool("finish", "Declare that the task is done. This ends the run.", ("summary",)),
}


class AgentCall(Struct, frozen=True):
    tool: str
    arguments: str  # as the agent wrote them
    said: str = ""

    @classmethod
    def of(cls, tool: str, **arguments: str) -> "AgentCall":
        return cls(tool, msgspec.json.encode(arguments).decode())

    def checked(self) -> dict[str, str]:
        """Return the arguments, or raise ValueError with a message for the agent."""
        if self.tool not in TOOLS:
            raise ValueError(f"there is no tool {self.tool!r}; the tools are {', '.join(TOOLS)}")
        wanted = TOOLS[self.tool].parameters
        expected = f"{self.tool} takes a JSON object of strings, with the keys {', '.join(wanted)}"
        try:
            arguments = msgspec.json.decode(self.arguments, type=dict[str, str])
        except (msgspec.MsgspecError, RecursionError):
            raise ValueError(expected) from None
        if arguments.keys() != set(wanted):
            raise ValueError(f"{expected}; found {', '.join(arguments) or 'none'}")
        return arguments


class ToolRequest(Struct, frozen=True):
    workspace: Workspace
    kind: Kind
    arguments: dict[str, str]
    timeout: float


class ToolResult(Struct, frozen=True):
    text: str
    exit: int | None = None  # of a shell that ended by itself
    failed: bool = False
    changes: Changes = {}
