"""The runner of the `agent` protocol, in which a trial is an agent's attempt at a task."""

from collections.abc import Iterator

from ledger.machine import cores
from ledger.runners.agent.steps import StepExecutor
from ledger.runners.engine.handle import Handle
from ledger.runners.engine.runner import Outcome, Preview, Runner, RunOptions
from ledger.stages.agent import harness
from ledger.stages.agent.assessment import assess
from ledger.stages.agent.policies import POLICIES
from ledger.stages.agent.tools import ToolRequest
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.agent.workspace import edited_files, overlaid
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.design.schema import MODEL


class AgentRunner(Runner):
    def __init__(self, frozen: FrozenDesign, options: RunOptions) -> None:
        super().__init__(frozen, options)
        protocol = AgentTrial(frozen, next(iter(frozen.trials.values()))).protocol
        if any(agent not in POLICIES for agent in frozen.design.factors[MODEL]):
            options = options.for_a_models_code("a model's commands")
        self._steps = StepExecutor(options.choose_sandbox(protocol.image))
        self.opened.callback(self._steps.close)
        self.workers = options.workers or max(self.workers, cores())

    def run(self, trial: Trial, handle: Handle) -> Outcome:
        assessed = assess(AgentTrial(self.frozen, trial), handle, self._steps)
        return Outcome(assessed.metrics, None, assessed.content, assessed.flags, derived=True)

    def preview(self) -> Preview:
        return Preview(None if self.frozen.design.in_use else 0)

    def check(self) -> list[str]:
        one_each = {trial.item.id: trial for trial in self.frozen.trials.values()}

        def check_task(trial: Trial) -> list[str]:
            name = self.frozen.name(trial.item.files[0])
            return [f"{name}: {text}" for text in self._problems(AgentTrial(self.frozen, trial))]

        return self.check_each(list(one_each.values()), check_task)

    def _problems(self, agent_trial: AgentTrial) -> Iterator[str]:
        task, untouched = agent_trial.task, agent_trial.workspace
        if self._steps.perform(harness.hidden_tests(agent_trial, untouched)).exit == 0:
            yield "the hidden tests pass before the agent has done anything"
        if task.scripted is None:
            return
        solved = overlaid(untouched, edited_files(untouched, task.scripted.solution))
        visible = ToolRequest(solved, "shell", {"command": task.test}, agent_trial.protocol.timeout)
        hidden = harness.hidden_tests(agent_trial, solved)
        for which, request in ("visible", visible), ("hidden", hidden):
            if (result := self._steps.perform(request)).exit != 0:
                yield f"the {which} tests fail on its solution: {result.text.strip()[-300:]}"
