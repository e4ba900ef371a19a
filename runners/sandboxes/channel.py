"""Talking to a worker over a socket, with bounds on how long it takes and how much it says."""

import socket
import threading
import time
from abc import ABC, abstractmethod
from contextlib import suppress

from ledger import LedgerError

LONGEST_LINE = 256 << 20
CHUNK = 1 << 16
_KEPT_ERRORS = 500


class WorkerError(LedgerError):
    """A worker ended, or had to be ended."""


class Channel(ABC):
    """The connection to a worker that answers each line of its input with a line of output.

    It is a socket, which unlike a pipe cannot be reopened through /proc by a program that the
    worker runs, and which one thread may shut down while another waits on it.
    """

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._unread = bytearray()
        self._errors = b""
        self._closing = threading.Lock()
        self._closed = False

    def ask(self, line: bytes, timeout: float) -> bytes:
        """Send a line and return the answer. Raises WorkerError if none comes in time."""
        deadline = time.monotonic() + timeout
        try:
            self._socket.settimeout(seconds_until(deadline))
            with suppress(ConnectionError):  # read on, for what it said as it ended
                self._socket.sendall(line)
            searched = 0
            while (end := self._unread.find(b"\n", searched, LONGEST_LINE)) < 0:
                if (searched := len(self._unread)) >= LONGEST_LINE:
                    raise OverflowError
                self._unread += self._receive(deadline)
        except TimeoutError:
            problem = f"did not answer within {timeout:g} seconds"
        except OverflowError:
            problem = f"answered with a line of more than {LONGEST_LINE:,} bytes"
        except (EOFError, OSError):
            problem = "ended unexpectedly"
        else:
            reply = bytes(self._unread[: end + 1])
            del self._unread[: end + 1]
            return reply
        self._unread.clear()
        self.close()  # a late answer would be taken for the next question's
        raise WorkerError(f"a worker {problem}. {self._errors.decode(errors='replace')}".strip())

    def close(self) -> None:
        """End the worker and all that it started, by ending its input, as our death also would."""
        with self._closing:
            if not self._closed:
                self._closed = True
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_WR)
                self._end()
                with suppress(OSError):
                    self._socket.shutdown(socket.SHUT_RD)
                self._socket.close()

    def _keep_errors(self, chunk: bytes) -> None:
        self._errors = (self._errors + chunk)[-_KEPT_ERRORS:]

    @abstractmethod
    def _receive(self, deadline: float) -> bytes:
        """Return more of the worker's output, perhaps none. Raises EOFError or TimeoutError."""

    @abstractmethod
    def _end(self) -> None:
        """Make sure that the worker has ended, now that its input has."""


def seconds_until(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
