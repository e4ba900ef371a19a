"""Asking a model for edge inputs. Nothing here is given a program, so none can be sent."""

import re
import time
from collections.abc import Callable
from importlib.resources import files
from urllib.parse import urlsplit

import jinja2
from pydantic import ValidationError

from ledger import InputError
from ledger.blobs import Blob
from ledger.events import Draft
from ledger.runners.models.client import Client, Failure
from ledger.runners.models.retries import Endpoint, GaveUp
from ledger.runners.progress import Progress
from ledger.stages.events.gate import WriterFailed, WriterReplied, WriterRequested
from ledger.stages.models.dialects import DIALECTS
from ledger.stages.models.messages import Reply, Request
from ledger.stages.models.settings import Model
from ledger.strictjson import Json

_RETRIES = 3
_LONGEST_WAIT = 120  # seconds
_LONGEST_OUTPUT = 4000  # characters of the example's
_OPTIONS = {"api": "--writer-api", "base_url": "--writer-url", "api_key_env": "--writer-key-env"}

Recorder = Callable[[Draft], int | None]  # gives the event's number, if a study took it


def connect(name: str, url: str | None, api: str, key_env: str | None) -> Client:
    """Return the writer's client, sending nothing. Raises for a bad setting or a missing key."""
    try:
        settings = {"api": api, "name": name, "base_url": url, "api_key_env": key_env}
        return Client(name, Model.model_validate({**settings, "retries": _RETRIES}), DIALECTS[api])
    except ValidationError as error:
        first = error.errors()[0]  # its text as a whole would echo the value, which may be a key
        option = _OPTIONS.get(str(first["loc"][0]), "--writer")
        cause = first["msg"].removeprefix("Value error, ")
        raise InputError(f"{option}: {cause.replace('api_key_env', '--writer-key-env')}") from None


def prompt(*, notes: str, old: str, new: str, input: str, output: str, most: int) -> str:
    source = files("ledger.runners.gate").joinpath("writer.j2").read_text("utf-8")
    output = output[:_LONGEST_OUTPUT].strip() + " …" * (len(output) > _LONGEST_OUTPUT)
    template: jinja2.Template = jinja2.Template(source, undefined=jinja2.StrictUndefined)
    return template.render(
        notes=notes.strip(), old=old, new=new, input=input, output=output, most=most
    )


def ask(
    client: Client, text: str, schema: dict[str, Json] | None, record: Recorder, progress: Progress
) -> Reply:
    """Return the reply to `text`. Each attempt is recorded before it is sent."""
    model = client.model
    body = DIALECTS[model.api].encode(model, Request.asking(text, schema=schema))
    causes = []

    def attempt(number: int) -> Reply | Failure:
        requested = WriterRequested(model.name, model.api, number)
        seq = record(Draft.of(requested, {"request": Blob.of(body)}))
        result = client.send(body)
        if not isinstance(result, Failure):
            whole, reply = result
            tokens = reply.input_tokens, reply.output_tokens
            replied = WriterReplied(seq, reply.model, reply.finish, *tokens)
            record(Draft.of(replied, {"reply": Blob.of(whole)}))
            return reply
        error = Blob.of(_without_host(result.detail, client.url))
        record(Draft.of(WriterFailed(seq, result.cause, result.status), {"error": error}))
        causes.append(result.cause)
        return result

    def pause(seconds: float) -> None:
        progress.note(f"The writer's call failed ({causes[-1]}); again in {seconds:.1f} seconds.")
        time.sleep(seconds)

    result = Endpoint(client, longest_wait=_LONGEST_WAIT, jitter=0).retry(attempt, pause)
    if isinstance(result, GaveUp):
        raise InputError(
            f"the writer {model.name} at {client.url}, attempt {result.attempts}: "
            f"{result.failure}.{result.advice} No edge input was tried, and there is no decision; "
            "try again, or leave out --notes and its options to decide on your own inputs"
        )
    return result


def _without_host(detail: bytes, url: str) -> bytes:
    """Mask the server's name, which a proxy's error page often gives."""
    host = re.escape((urlsplit(url).hostname or "").encode())
    return re.sub(rb"(?i)(?<!\w)%b(?::\d+)?(?!\w)" % host, b"[host]", detail)
