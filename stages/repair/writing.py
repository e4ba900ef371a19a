"""Having a trial's model write inputs for a task. One call serves every gate that needs it."""

import msgspec

from ledger.blobs import Blob
from ledger.strictjson import Json
from stages.effects import Made, Observation
from stages.frozen import Trial
from stages.identity import address
from stages.models.messages import Request
from stages.repair.bench import Bench, settings_of
from stages.repair.contract import same
from stages.repair.roles import model_of, render, role_key
from stages.repair.views import VIEWS
from stages.repair.written import Author, InputsWritten, Written, likeness, reply_schema, screen


def request_for(bench: Bench, author: Author) -> Request:
    task, (prompt, marked) = bench.task, settings_of(bench.frozen).prompt_of(author)
    view = VIEWS[author](task, bench.observe(task.old, task.stale, "typical")[0])
    text = render(bench, prompt, view)
    return Request.asking(text, schema=reply_schema(task.inputs.typical[0], marked=marked))


def write_inputs(bench: Bench, trial: Trial, author: Author) -> Written:
    frozen, task, model = bench.frozen, bench.task, model_of(trial)
    prompt, marked = settings_of(frozen).prompt_of(author)
    key = role_key(bench, trial, author, prompt, marked)

    def legacy(input: Json, again: bool) -> Observation:
        return bench.lab.execute(bench.job(task.old, task.program(task.stale), input), again=again)

    reply = bench.lab.ask(trial, address(["call", key]), lambda: request_for(bench, author))
    written = screen(reply, task.inputs.typical, legacy, marked=marked)

    def record() -> Made:
        valid, hidden = [input for input, _ in written.valid], bench.inputs("hidden")
        nearest = [likeness(input, hidden) for input in valid]
        facts = InputsWritten(
            *(frozen.stage, key, bench.item.id, model),
            author=author,
            rejected=written.rejected,
            screened=written.screened,
            equal_to_hidden=sum(any(same(input, other) for other in hidden) for input in valid),
            similarity=round(sum(nearest) / len(nearest), 2) if nearest else None,
        )
        return Made(
            facts, {"inputs": Blob.of(msgspec.json.encode(written.inputs), frozen.text_seal)}
        )

    bench.lab.once(key, record)
    return written
