"""The events of agents' runs."""

from ledger.stages.agent.trajectory import Ending
from ledger.stages.events.records import Effect


class Began(Effect, frozen=True):
    """Blob: `listing`, the workspace's files."""

    TYPE = "ledger.agent.began"


class Stepped(Effect, frozen=True):
    """Blobs: `call`, `result`, and `changes` if it wrote anything."""

    TYPE = "ledger.agent.step"
    number: int  # from 1
    tool: str | None  # None if it names no tool of ours
    exit: int | None
    failed: bool
    sandbox: str
    ms: int


class Ended(Effect, frozen=True):
    """Blobs: `diff`, of the whole run, and `tests`, the hidden tests' sealed output."""

    TYPE = "ledger.agent.ended"
    ending: Ending
    solved: bool
    sandbox: str
