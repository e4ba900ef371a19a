"""The `[protocol]` table with `kind = "python"`."""

from typing import Literal

from ledger.stages.design.items import Item, Items
from ledger.stages.design.protocol import Factors, Protocol
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.toml import Seconds
from ledger.stages.python.code import FunctionName, take_function


class PythonProtocol(Protocol):
    NAME = "protocol.python"
    CALLS_MODELS = "optionally"

    kind: Literal["python"]
    function: FunctionName
    """FILE:NAME of `def run(item, condition, trial)`, which returns a dict of metrics."""
    timeout: Seconds = 600
    """Seconds that one trial may take, not counting its model calls."""
    reuse_process: bool = False
    """Run many trials in one process, which a GPU needs. Trials then share the modules' state."""

    def gather(self, source: DesignFolder, items: Items, factors: Factors) -> list[Item]:
        take_function(source, self.function, "protocol.function")
        return super().gather(source, items, factors)
