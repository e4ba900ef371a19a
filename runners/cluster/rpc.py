"""Calls in both directions between the writer and a worker, through two queues on the scheduler.

Dask's actors and `Client.run` call one way only, whereas a trial on a worker asks the writer for
an effect, which the writer may tell it to perform, which may ask for further ones.
"""

import pickle
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from distributed import Client, Queue

from ledger.runners.engine.runner import WorkerLostError

_WATCH_SECONDS = 0.5


@contextmanager
def through_scheduler() -> Iterator[None]:
    """Turn any error into WorkerLostError: without its scheduler, a client raises all kinds."""
    try:
        yield
    except Exception as error:
        raise WorkerLostError("the scheduler does not answer") from error


class Peer:
    """The other end of a connection. Its methods raise WorkerLostError once that is gone."""

    def __init__(self, client: Client, inbox: str, outbox: str) -> None:
        self._inbox, self._outbox = Queue(inbox, client), Queue(outbox, client)
        self._closed = threading.Event()

    def call(self, name: str, *arguments: object, **handlers: Callable[..., object]) -> Any:
        """Call the peer's handler `name`. Until that returns, the peer may call `handlers`."""
        self._send("call", (name, arguments))
        return self.serve(**handlers)

    def serve(self, **handlers: Callable[..., object]) -> Any:
        """Answer the peer's calls until it answers ours. Return or raise what it did."""
        while True:
            match self._receive():
                case "return", value:
                    return value
                case "raise", (kind, arguments, attributes):
                    # Pickle would call the constructor, which often takes other arguments.
                    raised = kind.__new__(kind)
                    raised.args, raised.__dict__ = arguments, attributes
                    raise raised
                case "call", (name, arguments):
                    try:
                        value = handlers[name](*arguments)
                    except WorkerLostError:
                        raise
                    except BaseException as error:
                        self._send("raise", (type(error), error.args, vars(error)))
                    else:
                        self._send("return", value)

    def watch(self, is_there: Callable[[int], bool], on_end: Callable[[], None]) -> None:
        """Poll `is_there` from a thread, since a queue cannot tell that its other end is gone.

        It is given the number of the current interval, which began after this call. So all
        connections can share one question to the scheduler, by caching on that number.
        `on_end` is called once the peer is gone or the connection is closed.
        """

        def poll() -> None:
            with suppress(WorkerLostError), through_scheduler():
                while not self._closed.wait(_WATCH_SECONDS):
                    if not is_there(int(time.monotonic() / _WATCH_SECONDS)):
                        self._inbox.put(b"")
                        break
            on_end()

        threading.Thread(target=poll, daemon=True).start()

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            for queue in self._outbox, self._inbox:
                with suppress(WorkerLostError), through_scheduler():
                    queue.put(b"")  # wakes whoever waits on it
                    queue.close()

    def _send(self, kind: str, content: object) -> None:
        message = pickle.dumps((kind, content))
        with through_scheduler():
            self._outbox.put(message)

    def _receive(self) -> Any:
        with through_scheduler():
            message = b"" if self._closed.is_set() else self._inbox.get()
        if not message:
            raise WorkerLostError("its worker is gone")
        return pickle.loads(message)
