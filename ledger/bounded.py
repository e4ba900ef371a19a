"""Calling a function in a subprocess, under limits on its processor time and memory.

No thread can be interrupted, and a signal reaches only the main one, so a regular expression or a
template that runs away can be stopped only by ending its process. The time is the processor's, so
a busy or suspended machine uses none of it.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from ledger import limits
from ledger.errors import LedgerError, LimitError
from ledger.idle import IdleTimer
from ledger.limits import Limit

T = TypeVar("T")

_IDLE_SECONDS = 2.0
_PROGRAM = "import sys; sys.path[:] = sys.argv[1:]; from ledger.bounded import serve; serve()"


class BoundedProcess:
    """One subprocess, which threads share. It starts on demand and ends when it is idle.

    Calls draw on one allowance of `seconds`, so that many slow ones cannot add up. A call's first
    `free` seconds are not counted. The allowance refills by the processor time that this process
    spends on other work, so any number of quick calls fit.
    """

    _process: subprocess.Popen[bytes] | None
    _idle: IdleTimer
    _refusal: str | None  # the latest
    _spent: float
    _clock: float  # this process's own time, when the allowance was last refilled

    def __init__(self, seconds: Limit, free: float = 0.0) -> None:
        self._seconds, self._free = seconds, free
        self._reset()
        os.register_at_fork(after_in_child=self._reset)
        atexit.register(self._end)

    def call(self, what: str, function: Callable[..., T], *arguments: object) -> T:
        """Return what a module's function returns, or raise what it raises, or a LimitError."""
        earlier = self._refusal
        with self._lock:
            if self._refusal and self._refusal is not earlier:
                raise LimitError(self._refusal)  # or each waiting thread would take as long again
            try:
                result, error = self._timed(what, function, arguments)
            except LimitError as refusal:
                self._refusal, self._spent = f"{refusal}", 0.0
                raise
            finally:
                self._idle.touch()
        if error is not None:
            raise error
        return result  # type: ignore[no-any-return]

    def close(self) -> None:
        """End the subprocess. A later call starts another."""
        with self._lock:
            self._end()

    def _timed(self, what: str, function: object, arguments: object) -> tuple[Any, Any]:
        now, most, memory = time.process_time(), self._seconds.value, limits.SUBPROCESS_BYTES
        self._spent, self._clock = max(0.0, self._spent - (now - self._clock)), now
        left = min(max(most - self._spent, 0.001) + self._free, 1e8)
        request = pickle.dumps((left, memory.value, function, arguments))
        answer = self._exchange(request)
        if isinstance(answer, int) and answer != -signal.SIGPROF:
            answer = self._exchange(request)  # something else ended it
        if isinstance(answer, int):
            if answer != -signal.SIGPROF:
                raise LedgerError(f"{what}: its process ended with status {answer}; try again")
            others = ", together with those before it" if self._spent > most / 10 else ""
            raise self._seconds.refusal(f"{what} takes more than {most:,} s{others}")
        seconds, result, error = answer
        self._spent += max(0.0, seconds - self._free)
        if isinstance(error, MemoryError):
            self._end()
            raise memory.refusal(f"{what} needs more than {memory.value:,} bytes of memory")
        if self._spent > most:  # the system's timer is too coarse for the very last of it
            raise self._seconds.refusal(f"{what} and those before it take more than {most:,} s")
        return result, error

    def _exchange(self, request: bytes) -> tuple[float, Any, Any] | int:
        """Return the subprocess's answer, or its exit status if it ends first."""
        process = self._process = self._process or _start()
        assert process.stdin
        assert process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            answer: tuple[float, Any, Any] = pickle.load(process.stdout)
        except (EOFError, BrokenPipeError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            self._end()
            return process.returncode
        except BaseException:  # after Ctrl-C its answer would be taken for the next call's
            self._end()
            raise
        return answer

    def _end(self) -> None:
        process, self._process = self._process, None
        if process:
            with suppress(BrokenPipeError), process:
                process.kill()

    def _reset(self) -> None:
        self._lock = threading.Lock()
        self._process = None
        self._idle = IdleTimer(_IDLE_SECONDS, self.close)
        self._refusal = None
        self._spent, self._clock = 0.0, time.process_time()


def serve() -> None:
    """Answer calls until standard input ends. The subprocess's `main`."""
    import resource

    signal.signal(signal.SIGPROF, signal.SIG_DFL)  # which ends the process, whatever it is doing
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGPROF])
    ceiling = resource.getrlimit(resource.RLIMIT_AS)[1]
    with suppress(EOFError):
        while True:
            seconds, memory, function, arguments = pickle.load(sys.stdin.buffer)
            with suppress(ValueError, OSError):  # it is lower already, or the system has none
                resource.setrlimit(resource.RLIMIT_AS, (memory, ceiling))
            began, result, error = time.thread_time(), None, None
            signal.setitimer(signal.ITIMER_PROF, seconds)
            try:
                result = function(*arguments)
            except Exception as raised:
                error = raised.with_traceback(None)
            signal.setitimer(signal.ITIMER_PROF, 0)
            sys.stdout.buffer.write(pickle.dumps((time.thread_time() - began, result, error)))
            sys.stdout.buffer.flush()


def _start() -> subprocess.Popen[bytes]:
    # The current folder may be a stranger's study, so nothing is imported from it.
    here = os.getcwd()
    paths = [path for path in sys.path if os.path.abspath(path) != here]
    return subprocess.Popen(
        [sys.executable, "-I", "-c", _PROGRAM, *paths, os.path.dirname(os.path.dirname(__file__))],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # Ctrl-C is for the caller
    )
