"""Getting a reply: bounded concurrency, retries, and a record of each attempt."""

import os
import random
import threading
import time
from dataclasses import dataclass
from itertools import count

from ledger.blobs import Blob
from ledger.runners.engine.journal import Journal, JournalEntry, StopError
from ledger.runners.models.client import Client, Failure, without_keys
from ledger.stages.design.frozen import FrozenDesign
from ledger.stages.events.calls import ModelFailed, ModelReplied, ModelRequested
from ledger.stages.events.effects import EffectResult
from ledger.stages.models.messages import NoReplyError

_FIRST_BACKOFF, _LONGEST_BACKOFF, _LONGEST_WAIT = 0.5, 30.0, 600.0  # seconds


@dataclass(frozen=True)
class ModelCall:
    key: str
    trial: str
    model: str
    request: Blob


class Caller:
    """Until `connect` is called it sends nothing, which is how replay stays off the network."""

    def __init__(self, frozen: FrozenDesign) -> None:
        self._frozen = frozen
        self._lines: dict[str, _Endpoint] = {}
        self.completed: set[str] = set()  # in a replay: trials that can lack only a rejected reply

    def connect(self) -> None:
        """Raises if a key is missing, so before any trial has started."""
        design = self._frozen.design
        self._lines = {name: _Endpoint(Client(name, design.models[name])) for name in design.in_use}

    def without_keys(self, content: bytes) -> bytes:
        variables = (model.key_variable or "" for model in self._frozen.design.models.values())
        return without_keys(content, (os.environ.get(name, "").strip() for name in variables))

    def call(self, call: ModelCall, journal: Journal) -> EffectResult:
        """The reply, still to be recorded. Raises ModelError, or StopError if all would fail."""
        if (line := self._lines.get(call.model)) is None:
            message = f"the log has no reply of {call.model} to this request"
            raise NoReplyError(call.model, message, rejected=call.trial in self.completed)
        retries = line.client.model.retries
        with line.slots:
            for attempt in count(1):
                while (wait := line.not_before - time.monotonic()) > 0:
                    journal.pause(wait)
                result = self._attempt(call, attempt, line.client, journal)
                if isinstance(result, EffectResult):
                    return result
                wait = _backoff(attempt) if result.retry_after is None else result.retry_after
                if result.remedy in ("stop", "reject") or wait > _LONGEST_WAIT:
                    break
                if result.remedy == "wait" or result.retry_after is not None:
                    line.not_before = max(line.not_before, time.monotonic() + wait)  # for everyone
                if attempt > retries:
                    break
                journal.pause(wait)
        assert isinstance(result, Failure)
        if result.remedy in ("stop", "wait") or wait > _LONGEST_WAIT:
            later = f" It asks to wait {wait:,.0f} seconds." if result.retry_after else ""
            raise StopError(f"model {call.model} at {line.client.url}: {result}{later}")
        message = f"model {call.model}, attempt {attempt}: {result}"
        raise NoReplyError(call.model, message, rejected=result.remedy == "reject")

    def close(self) -> None:
        for line in self._lines.values():
            line.client.close()

    def _attempt(
        self, call: ModelCall, attempt: int, client: Client, journal: Journal
    ) -> EffectResult | Failure:
        seal, place = self._frozen.text_seal, (self._frozen.stage, call.key, call.trial, call.model)
        journal.record(
            JournalEntry(ModelRequested(*place, attempt), {"request": call.request}), durable=True
        )
        began = time.perf_counter()
        result = client.send(call.request.content(seal))
        ms = round(1000 * (time.perf_counter() - began))
        if isinstance(result, Failure):
            failed = ModelFailed(*place, result.cause, result.status, ms)
            journal.record(
                JournalEntry(failed, {"error": Blob.of(result.detail, seal)}), durable=True
            )
            return result
        body, reply = result
        ending = reply.model, reply.finish, reply.finish_reason
        record = ModelReplied(
            self._frozen.stage,
            call.key,
            call.trial,
            call.model,
            *ending,
            input_tokens=reply.input_tokens,
            output_tokens=reply.output_tokens,
            ms=ms,
        )
        return EffectResult(record, {"request": call.request, "reply": Blob.of(body, seal)})


class _Endpoint:
    def __init__(self, client: Client) -> None:
        self.client = client
        self.slots = threading.Semaphore(client.model.concurrency)
        self.not_before = 0.0


def _backoff(attempt: int) -> float:
    return min(_FIRST_BACKOFF * 2.0 ** (attempt - 1), _LONGEST_BACKOFF) * random.uniform(0.75, 1)
