"""The process in which a user's function runs.

It imports nothing of ours, so that the user's own `api.py` or `stages/` can have those names.
Messages are lines of JSON over the socket whose descriptor is the first argument.
"""

import asyncio
import importlib
import inspect
import json
import mmap
import numbers
import os
import random
import re
import select
import shutil
import signal
import socket
import sys
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

Message = dict[str, Any]

_TOO_LONG = 10**4000  # Python refuses to read integers of many more digits


class ParentChannel:
    def __init__(self, descriptor: int) -> None:
        os.set_inheritable(descriptor, False)
        self._file = socket.socket(fileno=descriptor).makefile("rwb")

    def send(self, message: Message) -> None:
        self._file.write(json.dumps(message, default=_builtin).encode() + b"\n")
        self._file.flush()

    def receive(self) -> Message:
        if not (line := self._file.readline()):
            os._exit(0)
        message: Message = json.loads(line)
        return message


class ItemFields(dict[str, Any]):
    """An item's fields. A column answers to its name in any case and spacing."""

    def __missing__(self, key: str) -> Any:
        alike = [column for column in self if _fold(column) == _fold(str(key))]
        if len(alike) != 1:
            raise KeyError(key)
        return self[alike[0]]

    def __contains__(self, key: object) -> bool:
        return any(_fold(column) == _fold(str(key)) for column in self)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401


class ModelReply(SimpleNamespace):
    """A model's reply, with the fields of `stages.models.messages.Reply`."""

    def json(self) -> Any:
        return json.loads(self.text)


class ModelError(Exception):
    """The error raised when a call gets no reply."""


class TrialContext:
    """The third argument of the user's function."""

    ModelError = ModelError

    def __init__(self, channel: ParentChannel, facts: Message) -> None:
        self._channel = channel
        self.id: str = facts["id"]
        self.repeat: int = facts["repeat"]
        self.seed: int = facts["seed"]
        self.random = random.Random(self.seed)
        self._lock = threading.Lock()

    def ask(
        self,
        prompt: str | list[Message],
        *,
        model: str | None = None,
        system: str | None = None,
        tools: list[Message] | None = None,
        schema: Message | None = None,
        **params: Any,
    ) -> ModelReply:
        """Call this trial's model or a helper, and record it. `prompt` may be a conversation."""
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        opening = [{"role": "system", "content": system}] if system else []
        ask = {"messages": [*opening, *messages], "tools": tools or [], "schema": schema}
        reply = self._request({"ask": {**ask, "params": params}, "model": model and str(model)})
        calls = [SimpleNamespace(**call) for call in reply.pop("tool_calls")]
        return ModelReply(**reply, tool_calls=calls)

    def results(self, stage: str) -> Any:
        """Return the outcomes of a stage that the design names in `builds_on`."""
        return self._request({"results": stage})

    def _request(self, request: Message) -> Any:
        with self._lock:
            self._channel.send({"request": request})
            answer = self._channel.receive()
        if "unanswered" in answer:
            raise ModelError(answer["unanswered"])
        if "refused" in answer:
            raise RuntimeError(answer["refused"])
        return answer["value"]


def _fold(column: str) -> str:
    return re.sub(r"[\s_-]+", "_", column.strip().casefold())


def _builtin(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's and PyTorch's scalars and arrays
        return value.tolist()
    raise TypeError(f"it holds a value of type {type(value).__name__}, which JSON cannot hold")


def _require_sendable(returned: Any) -> None:
    """Refuse by name a number that JSON cannot carry. A scorer may return its score alone."""
    for name, given in returned.items() if isinstance(returned, dict) else [("score", returned)]:
        value = _builtin(given) if getattr(given, "ndim", None) == 0 else given
        if isinstance(value, int) and abs(value) >= _TOO_LONG:
            raise ValueError(f"result.{name}: a number of over 4,000 digits is too large to record")
        if isinstance(value, numbers.Number) and not isinstance(value, int | float):
            raise TypeError(
                f"result.{name}: {value!r:.200} is of type {type(value).__name__}. "
                "Return a finite float, an int or a bool, or None for a metric that is undefined"
            )


def _report(error: BaseException) -> str:
    frames = traceback.TracebackException.from_exception(error)
    frames.stack[:] = [
        frame
        for frame in frames.stack
        if frame.filename not in (__file__, importlib.__file__) and "<frozen" not in frame.filename
    ]
    return "".join(frames.format())


def _load(setup: Message) -> Callable[..., Any]:
    sys.path[:0] = setup["roots"]
    os.environ.update(setup["environment"])
    # The user's modules win over those that this file happened to import.
    for name in list(sys.modules):
        if name.partition(".")[0] in setup["modules"] and name != "__main__":
            del sys.modules[name]
    _seed(setup["seed"])
    function: Callable[..., Any] = getattr(importlib.import_module(setup["module"]), setup["name"])
    try:
        inspect.signature(function).bind(*setup["parameters"])
    except TypeError:
        raise TypeError(f"{setup['name']} must take ({', '.join(setup['parameters'])})") from None
    return function


def _seed(seed: int) -> None:
    random.seed(seed)
    if numpy := sys.modules.get("numpy"):
        numpy.random.seed(seed % 2**32)


def _call(function: Callable[..., Any], channel: ParentChannel, job: Message) -> None:
    _seed(job.get("trial", job)["seed"])  # an analysis script has no trial
    try:
        arguments = job["before"]
        if "trial" in job:
            trial = TrialContext(channel, job["trial"])
            arguments += [ItemFields(job["item"]), job["condition"], trial]
        value = function(*arguments)
        ending = {"returned": asyncio.run(value) if inspect.iscoroutine(value) else value}
    except BaseException as error:
        ending = {"raised": _report(error)}
    for stream in sys.stdout, sys.stderr:
        with suppress(Exception):  # the function may have closed or replaced it
            stream.flush()
    try:
        _require_sendable(ending.get("returned"))
        channel.send(ending)
    except (TypeError, ValueError, RecursionError) as error:
        channel.send({"invalid": str(error)})


def _end_with_the_run(lifeline: int, scratch: str, most_output: int) -> memoryview:
    """Fork a watcher that ends this process group when the run ends, even by SIGKILL.

    It also ends the group whose id is in the shared cell that this returns, unless that is 0.
    It does the same to a function whose printing would otherwise fill the disk.
    """
    trial_group = memoryview(mmap.mmap(-1, 8)).cast("q")
    if os.fork() == 0:
        os.closerange(0, lifeline)
        os.closerange(lifeline + 1, 1024)
        group = os.getpgrp()
        os.setpgid(0, 0)
        try:
            with suppress(OSError):
                while os.path.getsize(os.path.join(scratch, "output")) <= most_output:
                    if select.select([lifeline], [], [], 0.2)[0]:
                        break
            _end_group(group)
            _end_group(trial_group[0])  # read last, when no new trial can start
        finally:
            os.close(lifeline)
            time.sleep(0.1)
            shutil.rmtree(scratch, ignore_errors=True)
            os._exit(0)
    os.close(lifeline)
    return trial_group


def _end_group(group: int) -> None:
    if group:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def _fork(channel: ParentChannel) -> int | None:
    """Return what `os.fork` does, or None after reporting that the machine refused."""
    try:
        return os.fork()
    except OSError as error:
        channel.send({"raised": _report(error), "exited": 1})
        return None


def main(descriptor: str, lifeline: str, scratch: str, most_output: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # or the function would seem to have raised
    trial_group = _end_with_the_run(int(lifeline), scratch, int(most_output))
    channel = ParentChannel(int(descriptor))
    del sys.argv[1:]
    setup = channel.receive()
    try:
        function = _load(setup)
    except BaseException as error:
        channel.send({"raised": _report(error)})
        return
    channel.send({"returned": None})
    while job := channel.receive():
        # A fork for each trial, so that none sees what another did to the modules' state.
        if setup["reuse_process"]:
            _call(function, channel, job)
        elif (child := _fork(channel)) is None:
            continue
        elif child:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            _end_group(child)  # what it started could print or write in a later trial
            trial_group[0] = 0
            channel.send({"exited": status})
        else:
            trial_group[0] = os.getpid()
            os.setpgid(0, 0)
            _call(function, channel, job)
            os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
