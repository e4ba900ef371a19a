"""The runner of each protocol."""

from ledger.runners.agent.runner import AgentRunner
from ledger.runners.engine.runner import Runner, RunOptions
from ledger.runners.external.runner import ExternalRunner
from ledger.runners.prompt.runner import PromptRunner
from ledger.runners.python.runner import PythonRunner
from ledger.runners.repair.runner import RepairRunner
from ledger.stages.design.frozen import FrozenDesign

_RUNNERS: dict[str, type[Runner]] = {
    "python": PythonRunner,
    "prompt": PromptRunner,
    "external": ExternalRunner,
    "repair": RepairRunner,
    "agent": AgentRunner,
}


def runner_for(frozen: FrozenDesign, options: RunOptions) -> Runner:
    return _RUNNERS[frozen.design.protocol.kind](frozen, options)
