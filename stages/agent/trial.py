"""What one trial of an agent stage starts from, read from the frozen bytes."""

from dataclasses import dataclass
from functools import cached_property

from ledger.stages.agent.protocol import AgentProtocol, first_workspace
from ledger.stages.agent.task import AgentTask, PublicTask
from ledger.stages.agent.workspace import Workspace
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.design.identity import address
from ledger.stages.design.schema import MODEL
from ledger.stages.inputs.toml import read_toml, validate


@dataclass(frozen=True)
class AgentTrial:
    frozen: FrozenDesign
    trial: Trial

    @property
    def protocol(self) -> AgentProtocol:
        protocol = self.frozen.design.protocol
        assert isinstance(protocol, AgentProtocol)
        return protocol

    @property
    def agent(self) -> str:
        return str(self.trial.condition[MODEL])

    @cached_property
    def public_task(self) -> PublicTask:
        return self.frozen.restore(PublicTask, self.frozen.fields(self.trial.item)["task"])

    @cached_property
    def task(self) -> AgentTask:
        """The whole task, which only a runner reads. Raises UnreadableError while it is sealed."""
        name = self.frozen.name(self.trial.item.files[0])
        return validate(AgentTask, name, read_toml(name, self.frozen.file(name)))

    @cached_property
    def workspace(self) -> Workspace:
        name, *files = map(self.frozen.name, self.trial.item.files)
        return first_workspace(name, self.public_task, files, self.frozen.file)

    def key(self, *what: str | int) -> str:
        """Return the key of one of the run's effects."""
        return address([self._run, *what])

    @cached_property
    def _run(self) -> str:
        """A hash of all that the agent's actions depend on.

        So an amendment of the rules, the judge or the hidden tests assesses the same runs again,
        and rolls none a second time.
        """
        frozen, trial, judge = self.frozen, self.trial, self.protocol.judge
        rubric = frozen.path(judge.rubric) if judge and judge.rubric else None
        files = {
            path: file.ref
            for path, file in frozen.manifest.files.items()
            if path in trial.item.files[1:] or (file.shared and path != rubric)
        }
        model = frozen.design.models.get(self.agent)
        harness = self.protocol.settings(without={"tasks", "rules", "judge"})
        subject = [trial.item.id, trial.item.digest, files, model and model.identity]
        place = [frozen.design.seed, trial.condition, trial.repeat]
        return address(["agent", frozen.versions["agent"], harness, subject, place])
