"""Calling a user's frozen function from many threads, each with a process of its own."""

from dataclasses import asdict

import msgspec

from ledger import InputError
from ledger.runners.engine.handle import Handle
from ledger.runners.engine.runner import RunOptions
from ledger.runners.pool import WorkerPool
from ledger.runners.python.process import CallResult, FunctionCall, FunctionProcess
from ledger.runners.sandboxes.bubblewrap import BubblewrapSandbox
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.models.messages import NoReplyError, Request
from ledger.strictjson import Json


class UserFunction:
    """A function in the frozen files. Making this checks that the function can be imported."""

    def __init__(self, frozen: FrozenDesign, call: FunctionCall, options: RunOptions) -> None:
        if options.sandbox == "docker" or options.image:
            raise InputError(
                f"{call.function} needs this machine's Python and its packages, which "
                "docker does not have; use --sandbox bubblewrap"
            )
        sandbox = options.choose_sandbox()
        jail = sandbox if isinstance(sandbox, BubblewrapSandbox) else None
        self._pool = WorkerPool(lambda: FunctionProcess(frozen, call, jail), FunctionProcess.load)
        with self._pool.borrow() as process:
            self._pool.keep(process)

    def call(self, trial: Trial, handle: Handle, *leading: Json) -> CallResult:
        """Call the function, and serve the methods of its `trial` argument through `handle`."""
        unanswered: list[NoReplyError] = []

        def serve(request: dict[str, Json]) -> dict[str, Json]:
            try:
                return {"value": _answer(trial, handle, request)}
            except InputError as error:
                return {"refused": str(error)}
            except NoReplyError as error:
                unanswered.append(error)
                return {"unanswered": str(error)}

        with self._pool.borrow() as process:
            result = process.call(trial, leading, serve)
            if result.cause in (None, "raised", "invalid") and process.restore_files():
                self._pool.keep(process)
        if unanswered and result.cause == "raised":
            raise unanswered[-1]  # it may be an outage, and no fault of the function's
        return result

    def close(self) -> None:
        self._pool.close()


def _answer(trial: Trial, handle: Handle, request: dict[str, Json]) -> Json:
    frozen = handle.frozen
    if "ask" in request:
        return asdict(handle.call(trial, Request(**request["ask"]), request["model"]))
    if (stage := request["results"]) not in frozen.design.builds_on:
        raise InputError(f"the design's `builds_on` does not name {stage!r}")
    return msgspec.json.decode(frozen.read(frozen.manifest.builds_on[stage]))
