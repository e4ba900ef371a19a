"""The two kinds of agent: a tool-calling model, and a scripted policy."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from random import Random

from ledger.stages.agent.policies import POLICIES, Script
from ledger.stages.agent.tools import TOOLS, AgentCall
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.agent.workspace import listing, valid_utf8
from ledger.stages.events.effects import AgentEffects
from ledger.stages.models.messages import Reply, Request
from ledger.strictjson import Json

NO_CALL = "Your reply called no tool. Call one, or call finish if the task is done."
_MOST_LISTED = 300


@dataclass(frozen=True)
class Turn:
    calls: Sequence[AgentCall]
    seconds: float = 0


Agent = Callable[[Sequence[str]], Turn]  # from the results of its last turn's calls


def agent_for(agent_trial: AgentTrial, effects: AgentEffects) -> Agent:
    if agent_trial.agent not in POLICIES:
        return _ModelAgent(agent_trial, effects).turn
    task, trial = agent_trial.public_task, agent_trial.trial
    if task.scripted is None:
        raise ValueError(f"task {trial.item.id} has nothing for a policy to act from")
    random = Random(agent_trial.frozen.seed(trial))
    calls = POLICIES[agent_trial.agent](Script(task, task.scripted, agent_trial.workspace, random))
    return lambda results: Turn([next(calls, AgentCall.of("finish", summary="Done."))])


class _ModelAgent:
    def __init__(self, agent_trial: AgentTrial, effects: AgentEffects) -> None:
        self._agent_trial, self._ask = agent_trial, partial(effects.ask, agent_trial.trial)
        self._messages: list[dict[str, Json]] = []
        self._last: Reply | None = None
        self._turns = 0

    def turn(self, results: Sequence[str]) -> Turn:
        """Ask the model what to do next, given the results of its last turn's calls."""
        if last := self._last:
            answers = [
                {"role": "tool", "tool_call_id": call.id, "content": result}
                for call, result in zip(last.tool_calls, results, strict=True)
            ]
            kept = [last.message] if answers or last.text.strip() else []  # APIs refuse empty ones
            self._messages += [*kept, *(answers or [{"role": "user", "content": NO_CALL}])]
        self._turns += 1
        self._last = reply = self._ask(self._agent_trial.key("turn", self._turns), self._request)
        said = valid_utf8(reply.text)
        calls = [
            AgentCall(valid_utf8(call.name), valid_utf8(call.arguments), "" if index else said)
            for index, call in enumerate(reply.tool_calls)
        ]
        return Turn(calls, reply.seconds or 0)

    def _request(self) -> Request:
        tools = [
            {"name": name, "description": tool.description, "parameters": tool.schema}
            for name, tool in TOOLS.items()
        ]
        return Request([*self._opening, *self._messages], tools)

    @cached_property
    def _opening(self) -> list[dict[str, Json]]:
        from ledger.stages.inputs.templates import Templates  # Jinja is slow to import

        agent_trial, system = self._agent_trial, _read_prompt("system.txt")
        if prompt := agent_trial.protocol.prompt:
            trial, templates = agent_trial.trial, Templates(agent_trial.frozen.file)
            system = templates.render(prompt, str(trial), condition=trial.condition)
        task, files = agent_trial.public_task, listing(agent_trial.workspace)
        more = [f"and {len(files) - _MOST_LISTED:,} more"] * (len(files) > _MOST_LISTED)
        opening = _read_prompt("opening.txt").format(
            statement=task.statement.strip(),
            paths=", ".join(task.paths),
            test=task.test,
            listing="\n".join([*files[:_MOST_LISTED], *more]),
        )
        return Request.asking(opening, system).messages


def _read_prompt(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8").strip()
