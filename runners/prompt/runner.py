"""Running a prompt trial: render the template, call the model, and score its reply."""

from dataclasses import replace

from ledger.runners.engine.handle import Handle
from ledger.runners.engine.runner import Outcome, Preview, Runner, RunOptions
from ledger.runners.python.process import CallResult, FunctionCall
from ledger.runners.python.runner import UserFunction, outcome_of
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.models.messages import Reply, Request
from ledger.stages.prompt import scoring
from ledger.stages.prompt.prompts import Prompts
from ledger.stages.prompt.protocol import PromptProtocol


class PromptRunner(Runner):
    def __init__(self, frozen: FrozenDesign, options: RunOptions) -> None:
        super().__init__(frozen, options)
        protocol = frozen.design.protocol
        assert isinstance(protocol, PromptProtocol)
        self._protocol, self._prompts = protocol, Prompts(protocol.prompt_files, frozen.file)
        self._question(next(iter(frozen.trials.values())))  # unreadable files would fail all alike
        call = FunctionCall(protocol.scorer, protocol.timeout, leading=["reply"])
        self._scorer = UserFunction(self, call) if protocol.own_scorer else None

    def run(self, trial: Trial, handle: Handle) -> Outcome:
        protocol, fields = self._protocol, self.frozen.fields(trial.item)
        reply = handle.call(trial, self._question(trial))
        answer = scoring.answer_of(reply)
        if self._scorer:
            return self._own_score(reply, self._scorer.call(trial, handle, answer))
        if protocol.judge is None:
            return Outcome(scoring.scored(protocol, self.frozen.versions, fields, reply))
        grading = self._prompts.grading(trial.item.id, fields, answer)
        try:
            return Outcome(scoring.judged(reply, handle.call(trial, grading, protocol.judge)))
        except ValueError as error:
            return Outcome.failure(scoring.JUDGE_FAILURE, str(error))

    def preview(self) -> Preview:
        trials = list(self.frozen.trials.values())
        calls = len(trials) * (2 if self._protocol.judge else 1)
        first = [trial for trial in trials if trial.item is trials[0].item and not trial.repeat]
        samples: dict[str, Trial] = {}
        for trial in first:
            lines = (f"[{m['role']}] {m['content']}" for m in self._question(trial).messages)
            samples.setdefault("\n".join(lines), trial)
        factors = self.frozen.design.factors
        unused = [
            f"The factor {factor!r} changes no prompt of the first item: is it in the template?"
            for factor, levels in factors.items()
            if factor != "model" and len(levels) > 1 and not self._scorer
            if not self._matters(factor, first)
        ]
        return Preview(calls, {str(trial): text for text, trial in samples.items()}, unused)

    def _question(self, trial: Trial) -> Request:
        fields = self.frozen.fields(trial.item)
        return self._prompts.question(trial.item.id, fields, trial.condition)

    def _matters(self, factor: str, trials: list[Trial]) -> bool:
        seen: dict[str, Request] = {}
        for trial in trials:
            others = repr({**trial.condition, factor: None})
            if seen.setdefault(others, self._question(trial)) != self._question(trial):
                return True
        return False

    def _own_score(self, reply: Reply, result: CallResult) -> Outcome:
        if result.cause is None and isinstance(result.value, int | float | None):
            result = replace(result, value={"score": result.value})
        outcome = outcome_of(self.frozen, result)
        if outcome.cause:
            return outcome
        return replace(outcome, metrics=scoring.reply_metrics(reply) | outcome.metrics)
