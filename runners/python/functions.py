"""Calling a user's frozen function from many threads, each with a process of its own."""

import threading

from ledger import InputError
from ledger.runners.engine.journal import Closed
from ledger.runners.engine.runner import RunOptions
from ledger.runners.python.process import Ending, FunctionCall, Process, Server
from ledger.runners.sandboxes.bubblewrap import BubblewrapSandbox
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.strictjson import Json


class Functions:
    """Keeps a process for each caller. Making one checks that the function can be imported."""

    def __init__(self, frozen: FrozenDesign, call: FunctionCall, options: RunOptions) -> None:
        if options.sandbox == "docker" or options.image:
            raise InputError(
                f"{call.function} needs this machine's Python and its packages, which "
                "docker does not have; use --sandbox bubblewrap"
            )
        sandbox = options.choose_sandbox()
        self._jail = sandbox if isinstance(sandbox, BubblewrapSandbox) else None
        self._frozen, self._call = frozen, call
        self._lock = threading.Lock()
        self._live: set[Process] = set()
        self._closed = False
        self._idle = [self._start()]

    def call(self, trial: Trial, serve: Server, *leading: Json) -> Ending:
        with self._lock:
            process = self._idle.pop() if self._idle else None
        process = process or self._start()
        facts = {"id": trial.id, "repeat": trial.repeat, "seed": self._frozen.seed(trial)}
        job = {"item": self._frozen.fields(trial.item), "condition": trial.condition}
        ending = process.call({**job, "trial": facts, "before": leading}, serve)
        with self._lock:
            if self._closed:
                raise Closed  # we ended it, so it did not crash
            if ending.cause in (None, "raised", "invalid") and process.tidy():
                self._idle.append(process)
            else:
                self._live.remove(process)
                process.close()
        return ending

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._live:
                process.close()

    def _start(self) -> Process:
        with self._lock:
            if self._closed:
                raise Closed
            process = Process(self._frozen, self._call, self._jail)
            self._live.add(process)
        try:
            process.load()
        except BaseException:
            process.close()
            raise
        return process
