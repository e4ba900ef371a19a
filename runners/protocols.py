"""The runner of each protocol."""

from runners.agent.runner import AgentRunner
from runners.external.runner import ExternalRunner
from runners.prompt.runner import PromptRunner
from runners.python.runner import PythonRunner
from runners.repair.runner import RepairRunner
from runners.runner import Options, Runner
from stages.frozen import Frozen

_RUNNERS: dict[str, type[Runner]] = {
    "python": PythonRunner,
    "prompt": PromptRunner,
    "external": ExternalRunner,
    "repair": RepairRunner,
    "agent": AgentRunner,
}


def runner_for(frozen: Frozen, options: Options) -> Runner:
    return _RUNNERS[frozen.design.protocol.kind](frozen, options)
