"""Calling a stage's models, with each attempt recorded before it is sent."""

import os
import time
from dataclasses import dataclass

from ledger.blobs import Blob
from ledger.runners.engine.journal import Journal, JournalEntry, StopError
from ledger.runners.models.client import Client, Failure, without_keys
from ledger.runners.models.retries import Endpoint, GaveUp
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.events.calls import ModelFailed, ModelReplied, ModelRequested
from ledger.stages.events.effects import EffectResult
from ledger.stages.models.messages import NoReplyError


@dataclass(frozen=True)
class ModelCall:
    key: str
    trial: str
    model: str
    request: Blob


class Caller:
    """The models of one stage. Nothing is sent before `connect`, which a replay never calls."""

    def __init__(self, frozen: FrozenDesign) -> None:
        self._frozen = frozen
        self._endpoints: dict[str, Endpoint] = {}
        self.completed: set[str] = set()  # in a replay: trials that can lack only a rejected reply

    def connect(self) -> None:
        """Make each model's client. This raises if a key is missing, before any trial starts."""
        design, dialect = self._frozen.design, self._frozen.dialect
        for name in design.in_use:
            self._endpoints[name] = Endpoint(Client(name, design.models[name], dialect(name)))

    def without_keys(self, content: bytes) -> bytes:
        variables = (model.key_variable or "" for model in self._frozen.design.models.values())
        return without_keys(content, (os.environ.get(name, "").strip() for name in variables))

    def call(self, call: ModelCall, journal: Journal) -> EffectResult:
        """Return the reply, to be recorded. Raises NoReplyError, or StopError if all would fail."""
        if (endpoint := self._endpoints.get(call.model)) is None:
            message = f"the log has no reply of {call.model} to this request"
            raise NoReplyError(call.model, message, rejected=call.trial in self.completed)
        client = endpoint.client
        result = endpoint.retry(lambda n: self._attempt(call, n, client, journal), journal.pause)
        if not isinstance(result, GaveUp):
            return result
        if result.affects_all:
            raise StopError(f"model {call.model} at {client.url}: {result.failure}{result.advice}")
        message = f"model {call.model}, attempt {result.attempts}: {result.failure}"
        raise NoReplyError(call.model, message, rejected=result.failure.remedy == "reject")

    def close(self) -> None:
        for endpoint in self._endpoints.values():
            endpoint.client.close()

    def _attempt(
        self, call: ModelCall, attempt: int, client: Client, journal: Journal
    ) -> EffectResult | Failure:
        seal, place = self._frozen.text_seal, (self._frozen.stage, call.key, call.trial, call.model)
        requested = JournalEntry(ModelRequested(*place, attempt), {"request": call.request})
        journal.record(requested, durable=True)
        began = time.perf_counter()
        result = client.send(call.request.content(seal))
        ms = round(1000 * (time.perf_counter() - began))
        if isinstance(result, Failure):
            failed, error = ModelFailed(*place, result.cause, result.status, ms), result.detail
            journal.record(JournalEntry(failed, {"error": Blob.of(error, seal)}), durable=True)
            return result
        body, reply = result
        tokens = reply.input_tokens, reply.output_tokens
        record = ModelReplied(*place, reply.model, reply.finish, reply.finish_reason, *tokens, ms)
        return EffectResult(record, {"request": call.request, "reply": Blob.of(body, seal)})
