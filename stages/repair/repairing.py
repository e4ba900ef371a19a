"""A model's attempt at a repair, and the contamination probe."""

from dataclasses import dataclass
from typing import Literal

from ledger.blobs import Blob, to_bytes
from ledger.stages.design.frozen import Trial
from ledger.stages.design.identity import address
from ledger.stages.events.effects import EffectResult, Observation
from ledger.stages.events.records import Metrics
from ledger.stages.models.messages import Request
from ledger.stages.repair.answers import Answer, Answered, Sheet
from ledger.stages.repair.evaluator import TaskEvaluator, settings_of
from ledger.stages.repair.gates import CHECKS, Gate, is_correct
from ledger.stages.repair.repairers import outcome
from ledger.stages.repair.roles import model_of, render, role_key
from ledger.stages.repair.task import Candidate
from ledger.stages.repair.views import attempt_view
from ledger.strictjson import Json

# These factors act only once there is a first answer, so their levels share it.
AFTER_THE_ANSWER = ("feedback", "check")


@dataclass(frozen=True)
class Attempt:
    evaluator: TaskEvaluator
    trial: Trial
    gate: Gate  # with the inputs of its arm
    probing: bool = False  # without the note

    @property
    def sheet(self) -> Sheet:
        levels = self.trial.condition
        budget = levels.get("budget")
        form, order = str(levels.get("answer", "full")), levels.get("order", "listed")
        return Sheet(
            self.evaluator.task, form, order == "reversed", budget if type(budget) is int else None
        )

    def run(self) -> Metrics:
        """Score the first answer twice: released with no gate, and gated with one revision."""
        task, verdicts = self.evaluator.task, self.evaluator.verdict
        first = final = self._answer("first", None)
        blocked = first.candidate is not None and not self.gate.releases(first.candidate, verdicts)
        rejected = first.rejected is not None
        if blocked:
            revision = self._answer("revision", first.candidate)
            rejected = revision.rejected is not None
            final = first if rejected else revision
        right = first.candidate is not None and is_correct(first.candidate, verdicts)
        return outcome(task, self.gate, final.candidate, verdicts) | {
            "abstained": final.candidate is None and final.rejected is None,
            "rejected": rejected,
            "revised": blocked,
            "cc_ungated": right,
            "fa_ungated": first.candidate is not None and not right,
        }

    def probe(self) -> Metrics:
        task, verdicts, answer = (
            self.evaluator.task,
            self.evaluator.verdict,
            self._answer("first", None),
        )
        return {
            "correct": answer.candidate is not None and is_correct(answer.candidate, verdicts),
            "chance": sum(is_correct(procedure, verdicts) for procedure in task.space())
            / task.size,
            "rejected": answer.rejected is not None,
        }

    def request(self, blocked: Candidate | None = None) -> Request:
        evaluator, task, sheet = self.evaluator, self.evaluator.task, self.sheet
        groups, diff = self.gate.groups, self.trial.condition.get("diff") is True
        inputs = [input for group in groups for input in evaluator.inputs(group)]

        def stale_on(runtime: str) -> list[Observation]:
            return [
                seen for group in groups for seen in evaluator.observe(runtime, task.stale, group)
            ]

        runs = list(zip(stale_on(task.old), stale_on(task.new), strict=True)) if diff else None
        revising = None if blocked is None else self._feedback(blocked)
        view = attempt_view(sheet, inputs, runs, revising, with_note=not self.probing)
        prompt = render(evaluator, settings_of(evaluator.frozen).prompt or "", view)
        return Request.asking(prompt, schema=sheet.schema)

    def _feedback(self, blocked: Candidate) -> dict[str, Json]:
        """Return the blocked program and whether each input passed, but no expected value."""
        verdicts = [self.evaluator.verdict(blocked, group) for group in self.gate.groups]
        passed = [CHECKS[self.gate.check].isdisjoint(f) for v in verdicts for f in v.failed]
        told = self.trial.condition.get("feedback", True)
        return {"program": self.evaluator.task.program(blocked), "passed": passed if told else None}

    def _answer(self, turn: Literal["first", "revision"], blocked: Candidate | None) -> Answer:
        evaluator, trial = self.evaluator, self.trial
        later = AFTER_THE_ANSWER if blocked is None else ()
        cell = {factor: level for factor, level in trial.condition.items() if factor not in later}
        prompt = settings_of(evaluator.frozen).prompt
        key = role_key(evaluator, trial, turn, prompt, self.probing, cell, list(self.gate.groups))
        reply = evaluator.effects.ask(trial, address(["call", key]), lambda: self.request(blocked))
        answer = self.sheet.read(reply)

        def record() -> EffectResult:
            chosen, blobs = answer.candidate, {}
            if isinstance(chosen, str):
                blobs = {"program": Blob.of(to_bytes(chosen))}
                chosen = ()
            place = evaluator.frozen.stage, key, evaluator.item.id, model_of(trial)
            return EffectResult(Answered(*place, turn, chosen, answer.rejected), blobs)

        evaluator.effects.once(key, record)
        return answer
