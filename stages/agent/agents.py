"""The two kinds of agent: a tool-calling model, and a scripted policy."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from random import Random

from ledger.stages.agent.policies import POLICIES, PolicyInput
from ledger.stages.agent.tools import TOOLS, AgentCall
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.agent.workspace import listing
from ledger.stages.models.messages import Reply, Request
from ledger.strictjson import Json

NO_CALL = "Your reply called no tool. Call one, or call finish if the task is done."
_MOST_LISTED = 300

Ask = Callable[[str, Callable[[], Request]], Reply]  # with the effect's key


@dataclass(frozen=True)
class Turn:
    calls: Sequence[AgentCall]
    seconds: float = 0


class Agent(ABC):
    @abstractmethod
    def turn(self, results: Sequence[str]) -> Turn:
        """What it does next, given what the calls of its last turn gave."""


def agent_for(setting: AgentTrial, ask: Ask) -> Agent:
    return _Scripted(setting) if setting.agent in POLICIES else _Model(setting, ask)


class _Scripted(Agent):
    def __init__(self, setting: AgentTrial) -> None:
        brief, random = setting.brief, Random(setting.frozen.seed(setting.trial))
        if brief.scripted is None:
            raise ValueError(f"task {setting.trial.item.id} has nothing for a policy to act from")
        self._calls = POLICIES[setting.agent](
            PolicyInput(brief, brief.scripted, setting.workspace, random)
        )

    def turn(self, results: Sequence[str]) -> Turn:
        return Turn([next(self._calls, AgentCall.of("finish", summary="Done."))])


class _Model(Agent):
    def __init__(self, setting: AgentTrial, ask: Ask) -> None:
        self._setting, self._ask = setting, ask
        self._messages: list[dict[str, Json]] = []
        self._last: Reply | None = None
        self._turns = 0

    def turn(self, results: Sequence[str]) -> Turn:
        if last := self._last:
            answers = [
                {"role": "tool", "tool_call_id": call.id, "content": result}
                for call, result in zip(last.tool_calls, results, strict=True)
            ]
            said = [last.message] if answers or last.text.strip() else []  # APIs refuse empty ones
            self._messages += [*said, *(answers or [{"role": "user", "content": NO_CALL}])]
        self._turns += 1
        self._last = reply = self._ask(self._setting.key("turn", self._turns), self._request)
        calls = [
            AgentCall(
                _whole(call.name), _whole(call.arguments), "" if index else _whole(reply.text)
            )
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

        setting, system = self._setting, _built_in("system.txt")
        if prompt := setting.protocol.prompt:
            templates = Templates(setting.frozen.file)
            system = templates.render(prompt, str(setting.trial), condition=setting.trial.condition)
        brief, files = setting.brief, listing(setting.workspace)
        more = [f"and {len(files) - _MOST_LISTED:,} more"] * (len(files) > _MOST_LISTED)
        task = _built_in("opening.txt").format(
            statement=brief.statement.strip(),
            paths=", ".join(brief.paths),
            test=brief.test,
            listing="\n".join([*files[:_MOST_LISTED], *more]),
        )
        return Request.asking(task, system).messages


def _built_in(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8").strip()


def _whole(text: str) -> str:
    """Return the text with "?" for the lone surrogates that models sometimes give."""
    return text.encode(errors="replace").decode()
