"""The two kinds of agent: a tool-calling model, and a scripted policy."""

from collections.abc import Iterator
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from random import Random

from ledger.stages.agent.policies import POLICIES, Script
from ledger.stages.agent.tools import TOOLS, AgentCall
from ledger.stages.agent.trajectory import Step
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.agent.workspace import listing, valid_utf8
from ledger.stages.events.effects import AgentEffects
from ledger.stages.models.messages import Request
from ledger.strictjson import Json

NO_CALL = "Your reply called no tool. Call one, or call finish if the task is done."
_MOST_LISTED = 300
_DEFINITIONS = [
    {"name": name, "description": tool.description, "parameters": tool.schema}
    for name, tool in TOOLS.items()
]


Turn = tuple[list[AgentCall], float]  # the calls, and the seconds that the reply took


def turns_of(agent_trial: AgentTrial, effects: AgentEffects, steps: list[Step]) -> Iterator[Turn]:
    """Return the agent's turns. The caller makes each turn's calls, and adds them to `steps`."""
    if agent_trial.agent not in POLICIES:
        return _model_turns(agent_trial, effects, steps)
    task, trial = agent_trial.public_task, agent_trial.trial
    if task.scripted is None:
        raise ValueError(f"task {trial.item.id} has nothing for a policy to act from")
    random = Random(agent_trial.frozen.seed(trial))
    calls = POLICIES[agent_trial.agent](Script(task, task.scripted, agent_trial.workspace, random))
    return (([call], 0) for call in chain(calls, [AgentCall.of("finish", summary="Done.")]))


def _model_turns(
    agent_trial: AgentTrial, effects: AgentEffects, steps: list[Step]
) -> Iterator[Turn]:
    opening = cache(partial(_opening, agent_trial))
    messages: list[dict[str, Json]] = []

    def request() -> Request:
        return Request([*opening(), *messages], _DEFINITIONS)

    for number in count(1):
        reply = effects.ask(agent_trial.trial, agent_trial.key("turn", number), request)
        said, earlier = valid_utf8(reply.text), len(steps)
        calls = [
            AgentCall(valid_utf8(call.name), valid_utf8(call.arguments), "" if index else said)
            for index, call in enumerate(reply.tool_calls)
        ]
        yield calls, reply.seconds or 0
        if calls or reply.text.strip():  # APIs refuse empty messages
            messages.append(reply.message)
        for call, step in zip(reply.tool_calls, steps[earlier:], strict=True):
            status = f"\n[exit status {step.exit}]" if step.exit else ""
            result = f"{step.result or '[no output]'}{status}"
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})
        if not calls:
            messages.append({"role": "user", "content": NO_CALL})


def _opening(agent_trial: AgentTrial) -> list[dict[str, Json]]:
    from ledger.stages.inputs.templates import Templates  # Jinja is slow to import

    system = _read_prompt("system.txt")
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
