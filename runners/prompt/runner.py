"""Running a prompt trial: render the template, call the model, and score its reply."""

import threading
from dataclasses import replace
from functools import partial

from ledger.machine import cores
from ledger.runners.engine.handle import Handle
from ledger.runners.engine.runner import Outcome, Preview, Runner, RunOptions
from ledger.runners.prompt.preview import preview
from ledger.runners.prompt.programs import pool_for
from ledger.runners.python.process import CallResult, FunctionCall
from ledger.runners.python.runner import UserFunction, outcome_of
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.events.effects import Job, Observation
from ledger.stages.models.messages import Reply, Request
from ledger.stages.prompt import scoring
from ledger.stages.prompt.executed import error_in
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
        # Many calls may be under way, but programs that wait for a core would miss their limit.
        self._cores = threading.Semaphore(cores())
        if protocol.runs_a_program:
            self.resources.pool = pool_for(protocol.scorer_name, options)

    def run(self, trial: Trial, handle: Handle) -> Outcome:
        protocol, fields = self._protocol, self.frozen.fields(trial.item)
        reply = handle.call(trial, self._question(trial))
        versions = self.frozen.versions
        if protocol.runs_a_program:
            execute = partial(self._execute, handle)
            return Outcome(scoring.executed(protocol, versions, fields, reply, execute))
        if not (self._scorer or protocol.judge):
            return Outcome(scoring.scored(protocol, versions, fields, reply))
        reply = scoring.as_scored(protocol, versions, reply)
        answer = scoring.answer_of(reply)
        if self._scorer:
            return self._own_score(reply, self._scorer.call(trial, handle, answer))
        grading = self._prompts.grading(trial.item.id, fields, answer)
        try:
            grade = handle.call(trial, grading, protocol.judge)
            return Outcome(scoring.judged(reply, scoring.as_scored(protocol, versions, grade)))
        except ValueError as error:
            return Outcome.failure(scoring.JUDGE_FAILURE, str(error))

    def preview(self) -> Preview:
        return preview(self.frozen, self._protocol, self._question, self.resources.pool.execute)

    def repeatable(self, observed: Observation) -> object:
        """Leave out an error's message, in which a reply's code may put a time or a random name."""
        if error := error_in(observed):
            return observed.exit, error.partition(":")[0]
        return observed

    def _execute(self, handle: Handle, job: Job) -> Observation:
        with self._cores:
            return handle.execute(job, withheld=self.frozen.text_seal is not None)

    def _question(self, trial: Trial) -> Request:
        fields = self.frozen.fields(trial.item)
        return self._prompts.question(trial.item.id, fields, trial.condition)

    def _own_score(self, reply: Reply, result: CallResult) -> Outcome:
        if result.cause is None and isinstance(result.value, int | float | None):
            result = replace(result, value={"score": result.value})
        outcome = outcome_of(self.frozen, result)
        if outcome.cause:
            return outcome
        return replace(outcome, metrics=scoring.reply_metrics(reply) | outcome.metrics)
