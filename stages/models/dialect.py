"""A dialect: one API's request and reply bodies. Pure, so that the audit can read a reply again."""

import json
from abc import ABC, abstractmethod

from ledger import InputError
from ledger.blobs import to_text
from ledger.stages.models.messages import Reply, Request
from ledger.stages.models.parts import Object
from ledger.stages.models.settings import SET_BY_US, Model
from ledger.stages.models.streams import EventStream, is_event_stream
from ledger.strictjson import Json


class Dialect(ABC):
    home: str  # the API's own server
    streams = True
    reserved = SET_BY_US  # the keys that no call may set

    def encode(self, model: Model, request: Request) -> bytes:
        """Return the request's body in ASCII, so that any text can be sent and recorded."""
        for key in sorted(request.params.keys() & self.reserved):
            raise InputError(f"{key} cannot be set: a call gets one whole reply of one model")
        params = dict(request.params)
        if "max_tokens" in params:  # each API has its own name for it
            model = model.model_copy(update={"max_tokens": params.pop("max_tokens")})
        sampling = {} if model.temperature is None else {"temperature": model.temperature}
        body = sampling | self._body(model, request)
        overridden = request.params.keys() - params.keys()
        own = [(key, value) for key, value in model.params.items() if key not in overridden]
        for key, value in [*own, *params.items()]:
            both = isinstance(value, dict) and isinstance(body.get(key), dict)
            body[key] = body[key] | value if both else value
        return json.dumps({"model": model.name} | self._adapted(body), allow_nan=False).encode()

    def decode(self, body: bytes) -> Reply:
        """Raises ValueError if `body` is no reply."""
        try:
            return self._reply(self._parsed(to_text(body)))
        except (KeyError, IndexError, TypeError, AttributeError, RecursionError) as error:
            raise ValueError(f"it does not have a reply's shape ({error!r})") from None

    @abstractmethod
    def url(self, base: str, model: Model) -> str: ...

    def headers(self, key: str | None) -> dict[str, str]:
        return {"Authorization": f"Bearer {key}"} if key else {}

    def _adapted(self, body: Object) -> Object:
        """Return a body, which has its `params` by now, with each where the API expects it."""
        return body

    def _parsed(self, text: str) -> Json:
        if self.streams and is_event_stream(text):
            return self._assembled(EventStream.parse(text))
        return json.loads(text)

    def _assembled(self, stream: EventStream) -> Json:
        """Return the body that the server would have sent, had it not streamed."""
        raise ValueError("it does not have a reply's shape (this API sends no events)")

    @abstractmethod
    def _body(self, model: Model, request: Request) -> Object: ...

    @abstractmethod
    def _reply(self, body: Json) -> Reply: ...
