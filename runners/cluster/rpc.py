"""A conversation between the writer and one worker, through two queues on the scheduler.

Each side in turn asks and then listens. While it waits for its answer it serves the other's
questions, so a trial on a worker can ask for an effect, whose making asks for further ones.
"""

import pickle
import threading
import time
from collections.abc import Callable, Container, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn

from distributed import Client, Queue

from ledger.runners.engine.runner import WorkerLostError

_WATCH_SECONDS = 0.5


@contextmanager
def through_scheduler() -> Iterator[None]:
    """Around calls to Dask alone. Without its scheduler a client raises errors of any kind."""
    try:
        yield
    except Exception as error:
        raise WorkerLostError("the scheduler does not answer") from error


class Listing:
    """A question to the scheduler, whose answer serves every line that watches it."""

    def __init__(self, ask: Callable[[], Container[str]]) -> None:
        self._ask, self._lock = ask, threading.Lock()
        self._names: Container[str] = ()
        self._asked = float("-inf")

    def since(self, moment: float) -> Container[str]:
        with self._lock:
            if self._asked < moment:
                now = time.monotonic()
                self._names, self._asked = self._ask(), now
            return self._names


class Line:
    def __init__(self, client: Client, inbox: str, outbox: str) -> None:
        self._inbox, self._outbox = Queue(inbox, client), Queue(outbox, client)
        self._closed = threading.Event()

    def ask(self, server: object, method: str, *arguments: object) -> Any:
        """Call a method on the other side. Meanwhile it may call the public ones of `server`."""
        self._send("ask", (method, arguments))
        return self.listen(server)

    def listen(self, server: object) -> Any:
        """Until the other side answers. Raises what that raised, or LostError."""
        while True:
            kind, content = self._receive()
            if kind == "answer":
                return content
            if kind == "error":
                _raise(*content)
            method, arguments = content
            try:
                answer = getattr(server, method)(*arguments)
            except WorkerLostError:
                raise
            except BaseException as error:
                self._send("error", (type(error), error.args, vars(error)))
            else:
                self._send("answer", answer)

    def watch(
        self, is_there: Callable[[float], bool], on_loss: Callable[[], None] = lambda: None
    ) -> None:
        """A queue cannot tell that nobody is at its other end, so a thread looks.

        `is_there` is given the moment after which its knowledge must date.
        """

        def look() -> None:
            with suppress(WorkerLostError), through_scheduler():
                while True:
                    moment = time.monotonic()
                    if self._closed.wait(_WATCH_SECONDS):
                        return
                    if not is_there(moment):
                        break
                self._inbox.put(b"")
            on_loss()

        threading.Thread(target=look, daemon=True).start()

    def close(self) -> None:
        if not self._closed.is_set():
            self._closed.set()
            for queue in self._outbox, self._inbox:
                with suppress(WorkerLostError), through_scheduler():
                    queue.put(b"")
                    queue.close()

    def _send(self, kind: str, content: object) -> None:
        message = pickle.dumps((kind, content))
        with through_scheduler():
            self._outbox.put(message)

    def _receive(self) -> tuple[str, Any]:
        with through_scheduler():
            message = b"" if self._closed.is_set() else self._inbox.get()
        if not message:
            raise WorkerLostError("its worker is gone")
        return pickle.loads(message)  # type: ignore[no-any-return]


def _raise(
    kind: type[BaseException], arguments: tuple[object, ...], state: dict[str, Any]
) -> NoReturn:
    """Pickle would call the constructor, which for many errors takes other arguments."""
    error = kind.__new__(kind)
    error.args = arguments
    vars(error).update(state)
    raise error
