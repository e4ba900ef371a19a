"""A design's `[models.NAME]` and `[budget]` tables."""

from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, model_validator

from ledger.stages.inputs.toml import Seconds, Text, TomlTable
from ledger.strictjson import Json

SET_BY_US = {"model", "messages", "stream", "n"}


def checked_url(url: str) -> str:
    """Return a server's address, or raise an error that omits it, as it may hold a credential."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
        raise ValueError('expected an address such as "http://127.0.0.1:8080/v1"')
    if parts.username or parts.password or parts.query or not url.isprintable():
        raise ValueError("an address takes no password or query; name a key in api_key_env")
    return url.rstrip("/")


def _variable(name: str) -> str:
    if not (name.isidentifier() and name.isascii()) or (len(name) > 24 and not name.isupper()):
        raise ValueError("expected the name of an environment variable, never its value")
    return name


Variable = Annotated[str, AfterValidator(_variable)]


class Model(TomlTable):
    NAME = "models"

    api: Literal["openai", "anthropic"]
    """OpenAI's Chat Completions, which vLLM, llama.cpp, Ollama and LM Studio speak too, or
    Anthropic's Messages."""
    name: Text
    """The model, as its server names it."""
    base_url: Annotated[str, AfterValidator(checked_url)] | None = None
    """The server, such as "http://127.0.0.1:8080/v1". By default the API's own."""
    base_url_env: Variable | None = None
    """An environment variable that holds the address, to keep it out of the log."""
    api_key_env: Variable | None = None
    """The environment variable that holds the key. Only the API's own server has a default:
    OPENAI_API_KEY or ANTHROPIC_API_KEY."""
    temperature: Annotated[float, Field(ge=0)] | None = None
    """The sampling temperature. By default the server's."""
    max_tokens: Annotated[int, Field(ge=1)] | None = None
    """The most tokens in a reply. By default the server's limit, or 4,096 for Anthropic."""
    params: dict[str, Json] = {}
    """Further keys of each request, such as `{ top_p = 0.9, seed = 1 }`."""
    helper: bool = False
    """Whether it is an auxiliary model: any trial may call it, and it is not a level of the factor
    `model`. A judge always is one."""
    concurrency: Annotated[int, Field(ge=1, le=256)] = 4
    """The most calls to this model that may be in progress at once."""
    timeout: Seconds = 300
    """Seconds that one attempt may take."""
    retries: Annotated[int, Field(ge=0, le=20)] = 4
    """Further attempts after a rate limit, server error, time-out or broken reply."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if self.base_url and self.base_url_env:
            raise ValueError("give base_url or base_url_env, not both")
        for key in self.params.keys() & SET_BY_US:
            raise ValueError(f"params.{key} cannot be set")
        return self

    @property
    def hosted(self) -> bool:
        """Whether it is on the API's own server."""
        host = urlsplit(self.base_url).hostname if self.base_url else None
        return self.base_url_env is None and host in (None, f"api.{self.api}.com")

    @property
    def key_variable(self) -> str | None:
        return self.api_key_env or (f"{self.api.upper()}_API_KEY" if self.hosted else None)

    @property
    def identity(self) -> dict[str, Json]:
        """The settings on which a reply depends, without those for how hard we try to get one."""
        operational = {"api_key_env", "concurrency", "retries", "timeout", "helper"}
        values = self.settings(without=operational)
        return values | ({"base_url": self.base_url.rstrip("/")} if self.base_url else {})


class Budget(TomlTable):
    NAME = "budget"

    calls: Annotated[int, Field(ge=0)] | None = None
    """The most requests that the stage may send, retries included."""
    tokens: Annotated[int, Field(ge=0)] | None = None
    """No request is sent once replies have reported this many tokens, in and out together."""
