"""One run of an agent: turns and steps until it finishes or meets a limit, then the hidden tests.

The run is a function of its effects. A runner performs them, and the audit finds them in the log.
"""

import time
from collections.abc import Callable
from functools import partial
from typing import Protocol

import msgspec

from ledger.blobs import Blob
from ledger.stages.agent import workspace as files
from ledger.stages.agent.agents import NO_CALL, agent_for
from ledger.stages.agent.records import Began, Ended, Stepped
from ledger.stages.agent.tools import TOOLS, AgentCall, ToolRequest, ToolResult
from ledger.stages.agent.trajectory import Ending, Rejection, Step, Trajectory
from ledger.stages.agent.trial import AgentTrial
from ledger.stages.events.effects import AgentEffects, EffectResult
from ledger.stages.models.messages import NoReplyError

FORMAT = "ledger"


class Sandboxed(Protocol):
    name: str

    def perform(self, order: ToolRequest) -> ToolResult: ...


def run(setting: AgentTrial, effects: AgentEffects, sandbox: Sandboxed) -> Trajectory:
    return _Run(setting, effects, sandbox).to_the_end()


def hidden_tests(setting: AgentTrial, workspace: files.Workspace) -> ToolRequest:
    hidden = setting.task.hidden
    prepared = files.overlaid(workspace, hidden.files)
    return ToolRequest(prepared, "shell", {"command": hidden.test}, setting.protocol.timeout)


class _Run:
    def __init__(self, setting: AgentTrial, effects: AgentEffects, sandbox: Sandboxed) -> None:
        self.setting, self.effects, self.sandbox = setting, effects, sandbox
        self.stage, self.seal = setting.frozen.stage, setting.frozen.text_seal
        self.workspace = setting.workspace
        self.steps: list[Step] = []
        self.rejections: list[Rejection] = []
        self.seconds_left = setting.protocol.time  # by the recorded durations, not by a clock

    def to_the_end(self) -> Trajectory:
        setting, listing = self.setting, files.listing(self.workspace)
        key = setting.key("began")
        given = {"listing": self._blob("\n".join(listing))}
        self._effect(key, given, lambda: EffectResult(Began(self.stage, key)))
        ending = self._act()
        return Trajectory(
            FORMAT,
            self.steps,
            model=setting.agent,
            statement=setting.brief.statement,
            rejections=self.rejections,
            tools={name: tool.schema for name, tool in TOOLS.items()},
            ending=ending,
            solved=self._test(ending),
            root=files.ROOT,
            listing=listing,
            declared=setting.brief.paths,
            changed=files.changed(setting.workspace, self.workspace),
            tier=setting.brief.tier,
        )

    def _act(self) -> Ending:
        agent = agent_for(self.setting, partial(self.effects.ask, self.setting.trial))
        results: list[str] = []
        while self._may_go_on():
            try:
                turn, results = agent.turn(results), []
            except NoReplyError as error:
                # As when it outgrows the context. To fail such trials would hide the worst loops.
                if error.rejected and (self.steps or self.rejections):
                    return "error"
                raise
            self.seconds_left -= turn.seconds
            if not turn.calls:
                self.rejections.append(Rejection(len(self.steps), NO_CALL))
            for call in turn.calls:
                if not self._may_go_on():
                    return "limit"
                self.steps.append(step := self._step(call))
                if step.kind == "finish" and step.ran:
                    return "finished"
                status = f"\n[exit status {step.exit}]" if step.exit else ""
                results.append(f"{step.result or '[no output]'}{status}")
        return "limit"

    def _may_go_on(self) -> bool:
        used = len(self.steps) + len(self.rejections)
        return used < self.setting.protocol.steps and self.seconds_left > 0

    def _step(self, call: AgentCall) -> Step:
        number, tool = len(self.steps) + 1, TOOLS.get(call.tool)
        key, kind = self.setting.key("step", number), tool.kind if tool else "other"
        try:
            arguments, malformed = call.checked(), None
        except ValueError as error:
            arguments, malformed = {}, str(error)

        def perform() -> EffectResult:
            began, timeout = (
                time.perf_counter(),
                min(self.setting.protocol.timeout, self.seconds_left),
            )
            if malformed or kind == "finish":
                result = ToolResult(
                    f"Invalid call: {malformed}" if malformed else "", None, bool(malformed)
                )
            else:
                result = self.sandbox.perform(ToolRequest(self.workspace, kind, arguments, timeout))
            ms = round(1000 * (time.perf_counter() - began))
            facts = call.tool if tool else None, result.exit, result.failed, self.sandbox.name, ms
            blobs = {"result": self._blob(result.text)}
            if result.changes:
                blobs["changes"] = Blob.of(files.encode(result.changes), self.seal)
            return EffectResult(Stepped(self.stage, key, number, *facts), blobs)

        made = self._effect(key, {"call": Blob.of(msgspec.json.encode(call), self.seal)}, perform)
        if not isinstance(record := made.record, Stepped) or record.number != number:
            raise ValueError(f"what is recorded as step {number} is something else")
        contents = {name: blob.content(self.seal) for name, blob in made.blobs.items()}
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
            wrote=[
                p for p, node in changes.items() if (node or before.get(p)) != files.Node("folder")
            ],
        )

    def _test(self, ending: Ending) -> bool:
        """Run the hidden tests in a new sandbox, where only files are left of the agent."""
        setting, frozen = self.setting, self.setting.frozen
        task = frozen.manifest.files[setting.trial.item.files[0]].ref
        key = setting.key("ended", task, ending, len(self.steps))

        def perform() -> EffectResult:
            result = self.sandbox.perform(hidden_tests(setting, self.workspace))
            record = Ended(self.stage, key, ending, result.exit == 0, self.sandbox.name)
            return EffectResult(record, {"tests": Blob.of(result.text.encode(), frozen.seal)})

        given = {"diff": self._blob(files.diff(setting.workspace, self.workspace))}
        record = self._effect(key, given, perform).record
        if not isinstance(record, Ended) or record.ending != ending:
            raise ValueError("what is recorded as its end is something else")
        return record.solved

    def _effect(
        self, key: str, given: dict[str, Blob], perform: Callable[[], EffectResult]
    ) -> EffectResult:
        """Perform or look up an effect, and check that it holds the `expected` blobs."""

        def with_given() -> EffectResult:
            made = perform()
            return EffectResult(made.record, {**given, **made.blobs})

        made = self.effects.effect(key, with_given)
        for name, blob in given.items():
            if made.blobs.get(name) != blob:
                raise ValueError(f"a recorded {name} does not follow from what came before it")
        return made

    def _blob(self, text: str) -> Blob:
        return Blob.of(text.encode(), self.seal)
