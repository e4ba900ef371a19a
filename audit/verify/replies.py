"""Reading a model's recorded reply."""

from dataclasses import replace

from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.events.calls import ModelReplied
from ledger.stages.events.history import History
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.models.messages import Reply


def recorded_reply(history: History, frozen: FrozenDesign, seq: int, model: str) -> Reply:
    """Raises ValueError unless event `seq` is a reply of `model`, and says what it carries."""
    event = history.event(seq)
    if not isinstance(said := event.record, ModelReplied) or said.model != model:
        raise ValueError(f"event {seq}, on which it rests, is no reply of {model}")
    reply = DIALECTS[frozen.design.models[model].api].decode(frozen.read(event.blobs["reply"]))
    # Reports and budgets read the event, and not the reply.
    stated = said.answered_by, said.finish, said.input_tokens, said.output_tokens
    if stated != (reply.model, reply.finish, reply.input_tokens, reply.output_tokens):
        raise ValueError(f"event {seq}, on which it rests, misdescribes the reply that it carries")
    return replace(reply, seconds=said.ms / 1000)
