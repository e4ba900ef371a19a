"""The runner of the `python` protocol, in which a trial is a call of the user's function."""

import json
from collections.abc import Sequence
from dataclasses import asdict

from ledger import InputError, strictjson
from ledger.blobs import to_bytes
from ledger.runners.engine.handle import Handle
from ledger.runners.engine.runner import Outcome, Runner, RunOptions
from ledger.runners.metric_limits import metric_fault, spelling
from ledger.runners.pool import WorkerPool
from ledger.runners.python.process import CallResult, FunctionCall, FunctionProcess
from ledger.runners.sandboxes.bubblewrap import BubblewrapSandbox
from ledger.stages.design.frozen import FrozenDesign, Trial
from ledger.stages.models.messages import NoReplyError, Request
from ledger.stages.python.protocol import PythonProtocol
from ledger.strictjson import Json

_MOST_METRICS = 10_000


class PythonRunner(Runner):
    def __init__(self, frozen: FrozenDesign, options: RunOptions) -> None:
        super().__init__(frozen, options)
        protocol = frozen.design.protocol
        assert isinstance(protocol, PythonProtocol)
        frozen.fields(frozen.roster[0])  # unreadable items would fail every trial alike
        call = FunctionCall(protocol.function, protocol.timeout, protocol.reuse_process)
        embedded = [path for item in frozen.roster for path in item.files]
        self._function = UserFunction(self, call, embedded)

    def run(self, trial: Trial, handle: Handle) -> Outcome:
        return outcome_of(self.frozen, self._function.call(trial, handle))


class UserFunction:
    """A frozen function, which each thread calls in a process of its own until `runner` closes.

    Making this checks that the function can be imported.
    """

    def __init__(self, runner: Runner, call: FunctionCall, also: Sequence[str] = ()) -> None:
        frozen, options = runner.frozen, runner.options
        if options.sandbox == "docker" or options.image:
            raise InputError(
                f"{call.function} needs this machine's Python and its packages, which "
                "docker does not have; use --sandbox bubblewrap"
            )
        sandbox = options.choose_sandbox()
        jail = sandbox if isinstance(sandbox, BubblewrapSandbox) else None
        self._pool = WorkerPool(
            lambda: FunctionProcess(frozen, call, jail, also), FunctionProcess.load
        )
        runner.opened.callback(self._pool.close)
        self._pool.warm_up()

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


def _answer(trial: Trial, handle: Handle, request: dict[str, Json]) -> Json:
    frozen = handle.frozen
    if "ask" in request:
        return asdict(handle.call(trial, Request(**request["ask"]), request["model"]))
    if (stage := request["results"]) not in frozen.design.builds_on:
        raise InputError(f"the design's `builds_on` does not name {stage!r}")
    return json.loads(frozen.read(frozen.manifest.builds_on[stage]))


def outcome_of(frozen: FrozenDesign, result: CallResult) -> Outcome:
    """Return a call's outcome. Its numbers, booleans and None are metrics, and the rest details."""
    content = {"output": to_bytes(result.output)}
    if result.cause:
        return Outcome({}, result.cause, content | {"error": to_bytes(result.error)})
    value = result.value
    try:
        if not isinstance(value, dict):
            raise InputError(f'expected a dict such as {{"score": 1.0}}, found {value!r:.200}')
        metrics = {k: v for k, v in value.items() if v is None or isinstance(v, int | float)}
        details = {k: v for k, v in value.items() if k not in metrics}
        _require_usable(frozen, metrics, details)
        strictjson.encode(metrics, "result")
        return Outcome(metrics, None, content | {"details": _details(details)})
    except InputError as error:
        return Outcome({}, "invalid", content | {"error": to_bytes(str(error))})


def _require_usable(
    frozen: FrozenDesign, metrics: dict[str, Json], details: dict[str, Json]
) -> None:
    if len(metrics) > _MOST_METRICS or any(len(name) > 200 for name in metrics):
        raise InputError(f"a trial has at most {_MOST_METRICS:,} metrics, with short names")
    for name, value in metrics.items():
        if value is not None and (fault := metric_fault(value)):
            remedy = "Return None for a metric that is undefined"
            raise InputError(f"result.{name}: {spelling(value)} {fault}. {remedy}")
    for name in details.keys() & frozen.design.tested_metrics if details else ():
        raise InputError(f"result.{name} must be a number, and is {details[name]!r:.200}")


def _details(details: dict[str, Json]) -> bytes:
    """Encode the details with escapes, so that text with lone surrogates is recorded too."""
    for name, value in details.items():
        try:
            json.dumps(value, allow_nan=False)
        except ValueError:
            raise InputError(
                f"result.{name:.200} holds NaN or infinity, which JSON cannot hold"
            ) from None
    return json.dumps(details).encode() if details else b""
