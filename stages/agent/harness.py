"""One run of an agent: turns and steps until it finishes or meets a limit, then the hidden tests.

The run is a function of its effects. A runner performs them, and the audit finds them in the log.
"""

import time
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import chain, count
from pathlib import Path
from random import Random
from typing import Protocol

import msgspec

from ledger.blobs import Blob
from ledger.stages.agent import workspace as files
from ledger.stages.agent.policies import POLICIES, Script
from ledger.stages.agent.records import Began, Ended, Stepped
from ledger.stages.agent.tools import TOOLS, AgentCall, ToolRequest, ToolResult
from ledger.stages.agent.trajectory import Ending, Rejection, Step, Trajectory
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.agent.workspace import valid_utf8
from ledger.stages.events.effects import AgentEffects, EffectResult
from ledger.stages.models.messages import NoReplyError, Request
from ledger.strictjson import Json

_FOLDER = files.Node("folder")
NO_CALL = "Your reply called no tool. Call one, or call finish if the task is done."
_MOST_LISTED = 300
_DEFINITIONS = [
    {"name": name, "description": tool.description, "parameters": tool.schema}
    for name, tool in TOOLS.items()
]
Turn = tuple[list[AgentCall], float]  # the calls, and the seconds that the reply took


class ToolExecutor(Protocol):
    name: str

    def perform(self, request: ToolRequest) -> ToolResult: ...


def hidden_tests(agent_trial: AgentTrial, workspace: files.Workspace) -> ToolRequest:
    hidden = agent_trial.task.hidden
    prepared = files.overlaid(workspace, hidden.files)
    return ToolRequest(prepared, "shell", {"command": hidden.test}, agent_trial.protocol.timeout)


class AgentLoop:
    def __init__(
        self, agent_trial: AgentTrial, effects: AgentEffects, sandbox: ToolExecutor
    ) -> None:
        self.agent_trial, self.effects, self.sandbox = agent_trial, effects, sandbox
        self.stage, self.seal = agent_trial.frozen.stage, agent_trial.frozen.text_seal
        self.workspace = agent_trial.workspace
        self.steps: list[Step] = []
        self.rejections: list[Rejection] = []
        self.seconds_left = agent_trial.protocol.time  # by the recorded durations, not by a clock

    def run(self) -> Trajectory:
        agent_trial, listing = self.agent_trial, files.listing(self.workspace)
        key = agent_trial.key("began")
        expected = {"listing": self._blob("\n".join(listing))}
        self._effect(key, expected, lambda: EffectResult(Began(self.stage, key)))
        ending = self._take_turns()
        return Trajectory(
            "ledger",
            self.steps,
            model=agent_trial.agent,
            statement=agent_trial.public_task.statement,
            rejections=self.rejections,
            tools={name: tool.schema for name, tool in TOOLS.items()},
            ending=ending,
            solved=self._run_hidden_tests(ending),
            root=files.ROOT,
            listing=listing,
            declared=agent_trial.public_task.paths,
            changed=files.changed(agent_trial.workspace, self.workspace),
            tier=agent_trial.public_task.tier,
        )

    def _take_turns(self) -> Ending:
        turns = _turns(self.agent_trial, self.effects, self.steps)
        while self._within_limits():
            try:
                calls, seconds = next(turns)
            except NoReplyError as error:
                # As when it outgrows the context. To fail such trials would hide the worst loops.
                if error.rejected and (self.steps or self.rejections):
                    return "error"
                raise
            self.seconds_left -= seconds
            if not calls:
                self.rejections.append(Rejection(len(self.steps), NO_CALL))
            for call in calls:
                if not self._within_limits():
                    return "limit"
                self.steps.append(step := self._step(call))
                if step.kind == "finish" and step.ran:
                    return "finished"
        return "limit"

    def _within_limits(self) -> bool:
        used = len(self.steps) + len(self.rejections)
        return used < self.agent_trial.protocol.steps and self.seconds_left > 0

    def _step(self, call: AgentCall) -> Step:
        number, tool = len(self.steps) + 1, TOOLS.get(call.tool)
        key, kind = self.agent_trial.key("step", number), tool.kind if tool else "other"
        try:
            arguments, malformed = call.checked(), None
        except ValueError as error:
            arguments, malformed = {}, str(error)

        def perform() -> EffectResult:
            began = time.perf_counter()
            if malformed:
                result = ToolResult(f"Invalid call: {malformed}", failed=True)
            elif kind == "finish":
                result = ToolResult("")
            else:
                timeout = min(self.agent_trial.protocol.timeout, self.seconds_left)
                result = self.sandbox.perform(ToolRequest(self.workspace, kind, arguments, timeout))
            ms = round(1000 * (time.perf_counter() - began))
            facts = call.tool if tool else None, result.exit, result.failed, self.sandbox.name, ms
            blobs = {"result": self._blob(result.text)}
            if result.changes:
                blobs["changes"] = Blob.of(files.encode(result.changes), self.seal)
            return EffectResult(Stepped(self.stage, key, number, *facts), blobs)

        encoded = Blob.of(msgspec.json.encode(call), self.seal)
        outcome = self._effect(key, {"call": encoded}, perform)
        if not isinstance(record := outcome.record, Stepped) or record.number != number:
            raise ValueError(f"what is recorded as step {number} is something else")
        contents = {name: blob.content(self.seal) for name, blob in outcome.blobs.items()}
        changes = files.decode(contents.get("changes", b"{}"), files.Changes)
        before, self.workspace = self.workspace, files.after(self.workspace, changes)
        self.seconds_left -= record.ms / 1000
        return Step(
            call.tool,
            call.arguments,
            kind,
            said=call.said,
            command=arguments.get("command"),
            paths=[arguments["path"]] if "path" in arguments else [],
            folder=files.ROOT,
            result=contents["result"].decode(),
            exit=record.exit,
            failed=record.failed,
            ran=malformed is None,
            malformed=malformed,
            wrote=[p for p, node in changes.items() if (node or before.get(p)) != _FOLDER],
        )

    def _run_hidden_tests(self, ending: Ending) -> bool:
        """Run the hidden tests in a new sandbox, where only files are left of the agent."""
        agent_trial, frozen = self.agent_trial, self.agent_trial.frozen
        task = frozen.manifest.files[agent_trial.trial.item.files[0]].ref
        key = agent_trial.key("ended", task, ending, len(self.steps))

        def perform() -> EffectResult:
            result = self.sandbox.perform(hidden_tests(agent_trial, self.workspace))
            record = Ended(self.stage, key, ending, result.exit == 0, self.sandbox.name)
            return EffectResult(record, {"tests": Blob.of(result.text.encode(), frozen.seal)})

        expected = {"diff": self._blob(files.diff(agent_trial.workspace, self.workspace))}
        record = self._effect(key, expected, perform).record
        if not isinstance(record, Ended) or record.ending != ending:
            raise ValueError("what is recorded as its end is something else")
        return record.solved

    def _effect(
        self, key: str, expected: dict[str, Blob], perform: Callable[[], EffectResult]
    ) -> EffectResult:
        """Perform or look up an effect, and check that it holds the `expected` blobs."""

        def with_expected() -> EffectResult:
            outcome = perform()
            return EffectResult(outcome.record, {**expected, **outcome.blobs})

        outcome = self.effects.effect(key, with_expected)
        for name, blob in expected.items():
            if outcome.blobs.get(name) != blob:
                raise ValueError(f"a recorded {name} does not follow from what came before it")
        return outcome

    def _blob(self, text: str) -> Blob:
        return Blob.of(text.encode(), self.seal)


def _turns(agent_trial: AgentTrial, effects: AgentEffects, steps: list[Step]) -> Iterator[Turn]:
    """Return a model's or a scripted policy's turns. The caller adds their calls to `steps`."""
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
    task, paths = agent_trial.public_task, files.listing(agent_trial.workspace)
    more = [f"and {len(paths) - _MOST_LISTED:,} more"] * (len(paths) > _MOST_LISTED)
    opening = _read_prompt("opening.txt").format(
        statement=task.statement.strip(),
        paths=", ".join(task.paths),
        test=task.test,
        listing="\n".join([*paths[:_MOST_LISTED], *more]),
    )
    return Request.asking(opening, system).messages


def _read_prompt(name: str) -> str:
    return Path(__file__).with_name(name).read_text("utf-8").strip()
