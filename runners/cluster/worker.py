"""The worker's side. It has no log and no study folder, and asks the writer for all it needs."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from functools import cache
from hashlib import sha256

from distributed import Client, get_client, get_worker, secede

from ledger import InputError
from ledger.blobs import Ref, Seal, digest_of
from ledger.runners.cluster.rpc import Line, Listing
from ledger.runners.engine.caller import ModelCall
from ledger.runners.engine.handle import Handle
from ledger.runners.engine.journal import JournalEntry, MemoryJournal
from ledger.runners.engine.runner import Outcome, Runner, RunOptions, WorkerLostError, runner_for
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.events import environment
from ledger.stages.events.effects import EffectResult
from ledger.stages.events.records import Environment


def dask_setup(_worker: object) -> None:
    """Dask calls this in a local cluster's workers. Ctrl-C is for the writer, which ends them."""
    os.setsid()


def serve(name: str) -> None:
    """The Dask task `name`. It runs one trial after another, since a task costs more than some."""
    client, address = get_client(), get_worker().address
    secede()  # the writer bounds how many of these there are
    line = Line(client, f"{name}-to-worker", f"{name}-to-writer")
    with closing(line), ExitStack() as opened, suppress(WorkerLostError):
        # The scheduler forgets this task once the writer has gone.
        line.watch(lambda moment: name in _tasks(client, address).since(moment), opened.close)
        line.listen(_WorkerSession(line, opened))


@cache
def _tasks(client: Client, address: str) -> Listing:
    return Listing(lambda: client.processing([address]).get(address, ()))


class _WorkerSession:
    def __init__(self, line: Line, opened: ExitStack) -> None:
        self._line, self._opened = line, opened
        self._runner: Runner

    def software(self) -> Environment:
        return environment.current()

    def prepare(self, manifest: Ref, seal: Seal | None, options: RunOptions) -> None:
        frozen = FrozenDesign(manifest, cache(self._fetch), seal)
        self._runner = self._opened.enter_context(closing(runner_for(frozen, options)))

    def run(self, trial: Trial) -> Outcome:
        runner = self._runner
        handle = _RemoteHandle(runner, self._line, trial.repeat)
        return runner.without_keys(runner.run(trial, handle))

    def _fetch(self, ref: Ref) -> bytes:
        content: bytes = self._line.ask(None, "blob", ref)
        if sha256(content).hexdigest() != digest_of(ref):
            raise InputError(f"blob {ref} changed on its way to a worker")
        return content


class _RemoteHandle(Handle):
    """The writer's own handle settles each effect, and calls each model."""

    def __init__(self, runner: Runner, line: Line, repeat: int) -> None:
        super().__init__(runner.frozen, MemoryJournal(), runner.resources, repeat)
        self._line = line

    def settle(
        self, key: str, make: Callable[[], EffectResult], *, durable: bool = False
    ) -> JournalEntry:
        entry: JournalEntry = self._line.ask(_Maker(make), "settle", key)
        return entry

    def answer(self, call: ModelCall) -> JournalEntry:
        entry: JournalEntry = self._line.ask(None, "answer", call)
        return entry


class _Maker:
    def __init__(self, make: Callable[[], EffectResult]) -> None:
        self.make = make
