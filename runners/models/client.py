"""The HTTP client that sends one request to a model, and classifies a failure.

Plain HTTP instead of the vendors' SDKs: those retry, read keys and addresses from the environment
unasked, and hand back their own objects, where the log needs the very bytes of each attempt.
"""

import email.utils
import ipaddress
import json
import math
import os
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal
from urllib.parse import urlsplit

import httpx2

from ledger import InputError
from ledger.blobs import to_text
from ledger.stages.inputs.text import errors_at
from ledger.stages.models.dialects import Dialect
from ledger.stages.models.messages import Reply
from ledger.stages.models.settings import Model, checked_url

_LONGEST_REPLY = 64 << 20
_CONNECT_SECONDS = 10
_SHORTEST_PIECE = 16  # of a key; longer than the public prefixes, such as "sk-ant-api03-"
_OUT_OF_CREDIT = re.compile(rb"insufficient_quota|credit balance is too low|billing_error")

# stop: no call can succeed. wait: it will pass. retry: it may. reject: this request never will.
Remedy = Literal["stop", "wait", "retry", "reject"]


@dataclass(frozen=True)
class Failure:
    """Why one attempt got no reply, and what can be done about it."""

    cause: str
    remedy: Remedy
    detail: bytes
    status: int | None = None
    retry_after: float | None = None

    def __str__(self) -> str:
        status = f" (HTTP {self.status})" if self.status else ""
        return f"{self.cause}{status}: {' '.join(to_text(self.detail).split())[:400]}".rstrip(": ")


class Client:
    def __init__(self, name: str, model: Model, dialect: Dialect) -> None:
        self.model, self._dialect = model, dialect
        self._key = _from_environment(name, model.key_variable)
        with errors_at(f"${model.base_url_env}", ValueError):
            base = _from_environment(name, model.base_url_env) or model.base_url
            self.url = dialect.url(checked_url(base or dialect.home))
        self._http = httpx2.Client(
            headers=dialect.headers(self._key) | {"Content-Type": "application/json"},
            timeout=httpx2.Timeout(model.timeout, connect=min(_CONNECT_SECONDS, model.timeout)),
            limits=httpx2.Limits(max_connections=None),
            trust_env=not _is_loopback(self.url),  # a proxy cannot reach this machine's server
        )

    def send(self, request: bytes) -> tuple[bytes, Reply] | Failure:
        try:
            response, body = self._exchange(request)
        except (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError) as error:
            return Failure("unreachable", "stop", type(error).__name__.encode() + _errno(error))
        except httpx2.TimeoutException:
            return Failure("timeout", "retry", b"no whole reply in %g seconds" % self.model.timeout)
        except httpx2.HTTPError as error:
            return Failure("dropped", "retry", type(error).__name__.encode())
        if not response.is_success:
            # Servers echo a bad key, and here no text of the model's can be mistaken for one.
            return _failure(response, without_keys(body, [self._key], shortest=4))
        body = without_keys(body, [self._key])
        try:
            return body, self._dialect.decode(body)
        except ValueError:
            return Failure("malformed", "retry", body, response.status_code)

    def close(self) -> None:
        self._http.close()

    def _exchange(self, request: bytes) -> tuple[httpx2.Response, bytes]:
        deadline, body = time.monotonic() + self.model.timeout, bytearray()
        with self._http.stream("POST", self.url, content=request) as response:
            for chunk in response.iter_bytes():
                body += chunk
                if time.monotonic() > deadline:
                    raise httpx2.ReadTimeout("the reply trickles")
                if len(body) > _LONGEST_REPLY:
                    raise httpx2.ReadError("the reply has no end")
        return response, bytes(body)


def without_keys(content: bytes, keys: Iterable[str | None], shortest: int = 12) -> bytes:
    """Mask the keys in `content`, except short ones such as "EMPTY", which may be plain words."""
    for key in keys:
        if key and len(key) >= shortest:
            quoted = json.dumps(key)[1:-1]
            for spelling in map(os.fsencode, (key, quoted, quoted.replace("/", "\\/"))):
                content = _without_ends(content.replace(spelling, b"[key]"), spelling)
    return content


def _without_ends(content: bytes, key: bytes) -> bytes:
    """Mask either end of a key, since output is cut to length and the cut may fall inside one."""
    if key[:_SHORTEST_PIECE] in content or key[-_SHORTEST_PIECE:] in content:
        for length in range(len(key) - 1, _SHORTEST_PIECE - 1, -1):
            content = content.replace(key[:length], b"[key]").replace(key[-length:], b"[key]")
    return content


def _failure(response: httpx2.Response, body: bytes) -> Failure:
    status, wait = response.status_code, _retry_after(response.headers)
    if status == 402 or _OUT_OF_CREDIT.search(body):
        return Failure("out of credit", "stop", body, status)
    if status in (401, 403, 407):
        return Failure("key refused", "stop", body, status)
    if status in (404, 405) or response.is_redirect:
        return Failure("no such model or address", "stop", body, status)
    advice = response.headers.get("x-should-retry")  # both vendors' SDKs obey it
    if status in (429, 503, 529):
        cause = "rate limited" if status == 429 else "overloaded"
        return Failure(cause, "stop" if advice == "false" else "wait", body, status, wait)
    if status in (408, 409) or status >= 500 or advice == "true":
        remedy: Remedy = "reject" if advice == "false" else "retry"
        return Failure("server error", remedy, body, status, wait)
    return Failure("rejected", "reject", body, status)


def _retry_after(headers: httpx2.Headers) -> float | None:
    """Return the seconds to wait, from `retry-after` or from OpenAI's finer `retry-after-ms`."""
    for name, unit in ("retry-after-ms", 0.001), ("retry-after", 1.0):
        try:
            if math.isfinite(seconds := float(headers.get(name, "")) * unit):
                return max(seconds, 0.0)
        except ValueError:
            continue
    date = email.utils.parsedate_tz(headers.get("retry-after", ""))
    try:
        return max(email.utils.mktime_tz(date) - time.time(), 0.0) if date else None
    except (OverflowError, ValueError):
        return None


def _from_environment(model: str, variable: str | None) -> str | None:
    if variable is None:
        return None
    value = os.environ.get(variable, "").strip()
    if not value:
        raise InputError(
            f"model {model} needs the environment variable {variable}, which is not set"
        )
    if not (value.isascii() and value.isprintable()):
        raise InputError(f"${variable} holds a character that cannot be sent; copy it again")
    return value


def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def _errno(error: Exception) -> bytes:
    """Return the system's reason, without the host name that some messages go on to give."""
    reason = re.match(r"\[[^\]]+\][^:']*", str(error))
    return b" " + reason[0].encode() if reason else b""
