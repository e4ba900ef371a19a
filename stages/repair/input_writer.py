"""Asking a trial's model to write inputs for a task. One call serves every gate that needs it."""

from functools import partial

import msgspec

from ledger.blobs import Blob
from ledger.stages.design.frozen import Trial
from ledger.stages.design.identity import address
from ledger.stages.events.effects import EffectResult, Observation
from ledger.stages.models.messages import Request
from ledger.stages.repair.contract import same
from ledger.stages.repair.evaluator import TaskEvaluator, settings_of
from ledger.stages.repair.roles import model_of, render, role_key
from ledger.stages.repair.views import VIEWS
from ledger.stages.repair.written import (
    Author,
    InputsWritten,
    Written,
    likeness,
    reply_schema,
    screen,
)
from ledger.strictjson import Json


def request_for(evaluator: TaskEvaluator, author: Author) -> Request:
    task, (prompt, marked) = evaluator.task, settings_of(evaluator.frozen).prompt_of(author)
    view = VIEWS[author](task, evaluator.observe(task.old, task.stale, "typical")[0])
    text = render(evaluator, prompt, view)
    return Request.asking(text, schema=reply_schema(task.inputs.typical[0], marked=marked))


def write_inputs(evaluator: TaskEvaluator, trial: Trial, author: Author) -> Written:
    frozen, task, model = evaluator.frozen, evaluator.task, model_of(trial)
    prompt, marked = settings_of(frozen).prompt_of(author)
    key = role_key(evaluator, trial, author, prompt, marked)

    def legacy(input: Json, again: bool) -> Observation:
        job = evaluator.job(task.old, task.program(task.stale), input)
        return evaluator.effects.execute(job, again=again)

    request = partial(request_for, evaluator, author)
    reply = evaluator.effects.ask(trial, address(["call", key]), request)
    written = screen(reply, task.inputs.typical, legacy, marked=marked)

    def record() -> EffectResult:
        valid, hidden = [input for input, _ in written.valid], evaluator.inputs("hidden")
        nearest = [likeness(input, hidden) for input in valid]
        facts = InputsWritten(
            *(frozen.stage, key, evaluator.item.id, model),
            author=author,
            rejected=written.rejected,
            screened=written.screened,
            equal_to_hidden=sum(any(same(input, other) for other in hidden) for input in valid),
            similarity=round(sum(nearest) / len(nearest), 2) if nearest else None,
        )
        inputs = Blob.of(msgspec.json.encode(written.inputs), frozen.text_seal)
        return EffectResult(facts, {"inputs": inputs})

    evaluator.effects.once(key, record)
    return written
