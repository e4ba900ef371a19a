"""The writer's side: a runner that hands each trial to a worker, and records what that does."""

import logging
import secrets
import sys
import threading
import time
from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace

from distributed import Client, LocalCluster

from ledger import InputError
from ledger.blobs import Ref
from ledger.machine import cores
from ledger.runners.cluster import worker
from ledger.runners.cluster.rpc import Line, Listing, through_scheduler
from ledger.runners.engine.caller import ModelCall
from ledger.runners.engine.handle import Handle
from ledger.runners.engine.journal import Closed, JournalEntry, StopError
from ledger.runners.engine.runner import Outcome, Runner, RunOptions, WorkerLostError
from ledger.runners.progress import Progress
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.events import environment
from ledger.stages.events.records import Environment, WorkerJoined

_PATIENCE_SECONDS = 120  # for a cluster that has no worker


class ClusterRunner(Runner):
    def __init__(self, frozen: FrozenDesign, options: RunOptions) -> None:
        super().__init__(frozen, options)
        self._lock = threading.Lock()
        self._sessions: list[_Session] | None = []  # None once closed
        self._idle: list[_Session] = []
        self._waiting = False  # for a worker
        self._software = [environment.current()]  # all that the log has
        with ExitStack() as opened:
            self._client = _connect(options, opened)
            self._addresses = Listing(self._client.nthreads)
            opened.callback(self._end_sessions)
            try:
                self._idle.append(self._open())
                threads = sum(self._threads().values())
            except WorkerLostError as error:
                raise StopError(f"no trial can start on the cluster: {error}") from None
            self._opened = opened.pop_all()
        self.workers = options.workers or max(self.calls_at_once, threads)

    def run(self, trial: Trial, handle: Handle) -> Outcome:
        try:
            return self._run_on(self._take(), trial, handle)
        except WorkerLostError:
            if self._sessions is None:
                raise Closed from None  # we hung up, and no worker is lost
            raise

    def close(self) -> None:
        self._opened.close()
        super().close()

    def _run_on(self, session: "_Session", trial: Trial, handle: Handle) -> Outcome:
        try:
            self._record_software(session.software, handle)
            outcome: Outcome = session.line.ask(_Server(session, handle), "run", trial)
        except WorkerLostError:
            # Idle ones may have gone with it unnoticed, and each would cost a trial an attempt.
            with self._lock:
                idle, self._idle = self._idle, []
            for doubtful in session, *idle:
                self._drop(doubtful)
            raise
        finally:
            with self._lock:
                if session in (self._sessions or ()):
                    self._idle.append(session)
        return outcome

    def _take(self) -> "_Session":
        while True:
            with self._lock:
                session = self._idle.pop() if self._idle else None
            if session is None:
                return self._open()
            if session.is_there():
                return session
            self._drop(session)

    def _open(self) -> "_Session":
        threads = self._threads()
        with self._lock:
            if self._sessions is None:
                raise Closed
            busy = Counter(session.address for session in self._sessions)
            address = min(threads, key=lambda address: (busy[address] + 1) / threads[address])
            session = _Session(self._client, address, self._addresses, self.frozen)
            self._sessions.append(session)
        try:
            session.prepare(replace(self.options, progress=Progress(), workers=1))
        except BaseException:
            self._drop(session)
            raise
        return session

    def _threads(self) -> dict[str, int]:
        """Of each worker, once there is one."""
        for _ in range(_PATIENCE_SECONDS):
            try:
                with through_scheduler():
                    threads: dict[str, int] = self._client.nthreads()
            except WorkerLostError as error:
                raise StopError(str(error)) from None
            with self._lock:
                if not threads and not self._waiting:
                    self.options.progress.note("Waiting for the cluster to have a worker")
                self._waiting = not threads
            if threads:
                return threads
            time.sleep(1)
        raise StopError(f"the cluster has had no worker for {_PATIENCE_SECONDS} seconds")

    def _record_software(self, software: Environment, handle: Handle) -> None:
        with self._lock:
            if software not in self._software:
                self._software.append(software)
                handle.note(WorkerJoined(self.frozen.stage, 1, software))

    def _drop(self, session: "_Session") -> None:
        with self._lock:
            if self._sessions and session in self._sessions:
                self._sessions.remove(session)
        session.close()

    def _end_sessions(self) -> None:
        with self._lock:
            sessions, self._sessions = self._sessions, None
        for session in sessions or ():
            session.close()


class _Session:
    """One task on one worker. It never moves, so that only we start a trial again."""

    def __init__(
        self, client: Client, address: str, addresses: Listing, frozen: FrozenDesign
    ) -> None:
        name = f"ledger-{secrets.token_hex(8)}"
        self.address, self.frozen = address, frozen
        self.software: Environment
        with through_scheduler():
            self.line = Line(client, f"{name}-to-writer", f"{name}-to-worker")
            self._task = client.submit(worker.serve, name, key=name, workers=[address])
        self._lost = threading.Event()
        self.line.watch(
            lambda moment: not self._task.done() and address in addresses.since(moment),
            self._lost.set,
        )

    def prepare(self, options: RunOptions) -> None:
        try:
            self.software = self.line.ask(None, "software")
        except WorkerLostError:
            if self._task.status == "error":
                raise InputError(
                    f"the worker at {self.address} cannot run trials: {self._task.exception()!r}. "
                    "Install prereg-ledger there, and on the scheduler"
                ) from None
            raise
        if self.software.source != environment.current().source:
            raise InputError(
                f"the worker at {self.address} has another build of prereg-ledger "
                f"({self.software.tool}); install the same one everywhere"
            )
        self.line.ask(_Server(self), "prepare", self.frozen.ref, self.frozen.seal, options)

    def is_there(self) -> bool:
        return not self._lost.is_set()

    def close(self) -> None:
        self.line.close()
        with suppress(WorkerLostError), through_scheduler():
            self._task.release()


class _Server:
    """All that a worker may ask of the writer."""

    def __init__(self, session: _Session, handle: Handle | None = None) -> None:
        self._line, self._frozen, self._handle = session.line, session.frozen, handle

    def blob(self, ref: Ref) -> bytes:
        return self._frozen.stored(ref)

    def settle(self, key: str) -> JournalEntry:
        assert self._handle is not None
        return self._handle.settle(key, lambda: self._line.ask(self, "make"))

    def answer(self, call: ModelCall) -> JournalEntry:
        assert self._handle is not None
        return self._handle.answer(call)


def _connect(options: RunOptions, opened: ExitStack) -> Client:
    place: str | LocalCluster = options.scheduler or opened.enter_context(
        LocalCluster(
            n_workers=min(options.workers or cores(), cores()),
            threads_per_worker=1,
            host="127.0.0.1",
            security=True,  # or any user of this machine could run code as us
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=logging.CRITICAL,
            preload=[worker.__name__],
        )
    )
    try:
        # Each session holds a connection while it listens, so a limit would leave none to send on.
        client = Client(place, set_as_default=False, connection_limit=sys.maxsize)
        return opened.enter_context(client)
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"--scheduler: no Dask scheduler answers at {place}: {error}") from None
