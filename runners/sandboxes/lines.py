"""Talking to a worker over a socket, with bounds on how long it takes and how much it says."""

import socket
import threading
import time
from abc import abstractmethod
from contextlib import suppress

from ledger.runners.sandboxes.sandbox import Channel, WorkerError

LONGEST_LINE = 256 << 20
CHUNK = 1 << 16
_KEPT_ERRORS = 500


class Lines(Channel):
    """A socket, unlike a pipe, cannot be reopened through /proc by a program that the worker runs,
    and one thread may shut it down while another waits on it."""

    def __init__(self, connection: socket.socket) -> None:
        self._socket = connection
        self._unread = bytearray()
        self._errors = b""
        self._closing = threading.Lock()
        self._closed = False

    def ask(self, line: bytes, timeout: float) -> bytes:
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
        """A worker ends, and cleans up, when its input does: so also when we are killed."""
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
        """More of its output, perhaps none. Raises EOFError or TimeoutError."""

    @abstractmethod
    def _end(self) -> None:
        """Make sure that it has ended, now that its input has."""


def seconds_until(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError
    return left
