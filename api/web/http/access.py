"""Access control: who may read and write, and under which host names the server answers."""

import base64
import hmac
import re
from collections.abc import Sequence
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv6Address, ip_address
from typing import Self

from starlette.exceptions import HTTPException

from ledger import InputError
from ledger.api.web.http.tokens import STRONG, Scope, Token, digest_of, is_strong

_NAME = r"[a-z0-9_-]{1,63}(?:\.[a-z0-9_-]{1,63})*"
_HOST = re.compile(rf"(?:\[([0-9a-f:.]+)\]|({_NAME}))(?::[0-9]{{1,5}})?")


@dataclass(frozen=True)
class Access:
    """A server's access rules. By default anyone on this machine reads, and nobody writes."""

    tokens: Sequence[Token] = ()
    private: bool = False  # reading needs a token too
    hosts: Sequence[str] = ()  # besides loopback

    @classmethod
    def at(
        cls, address: str, tokens: Sequence[Token], names: Sequence[str] = (), publish: bool = False
    ) -> Self:
        """Return the rules for a server on `address`, which a proxy may expose under `names`."""
        hosts = [host.lower() for host in (address, *names)]
        for host in hosts:
            # The resolver reads a name such as 0 as an address.
            if not (_address(host) or (re.fullmatch(_NAME, host) and re.search("[a-z]", host))):
                raise InputError(f"expected a host's name or address, with no port, not {host!r}")
        beyond = [host for host in hosts if not _is_loopback(host)]
        if beyond and not (tokens or publish):
            raise InputError(
                f"{beyond[0]} reaches beyond this machine: give --tokens FILE, so that reading "
                "needs a token, or --publish, so that anyone can read the study"
            )
        return cls(tokens, bool(beyond) and not publish, beyond)

    @property
    def writable(self) -> bool:
        return any(token.scope != "reader" for token in self.tokens)

    def answers_to(self, header: str) -> bool:
        """Say whether a Host header names this server, which guards against DNS rebinding."""
        if not (match := _HOST.fullmatch(header.lower())):
            return False
        host = match[1] or match[2]
        if address := _address(host):
            ours = filter(None, map(_address, self.hosts))
            return address.is_loopback or any(a == address or a.is_unspecified for a in ours)
        return host == "localhost" or host in self.hosts

    def identify(self, authorization: str | None, challenge: str = "Bearer") -> Token:
        secret = _secret(authorization or "")
        if not secret:
            cause = "this needs a token: send `Authorization: Bearer TOKEN`, or give it as password"
        elif not is_strong(secret):  # a hash in the file cannot show this at start-up
            cause = f"this token is refused as weak: {STRONG}"
        else:
            digest = digest_of(secret)
            if found := [t for t in self.tokens if hmac.compare_digest(t.digest, digest)]:
                return found[0]
            cause = "this server does not know that token"
        raise HTTPException(401, cause, {"WWW-Authenticate": f'{challenge} realm="ledger"'})

    def writer(self, authorization: str | None, scope: Scope) -> Token:
        if not self.writable:
            raise HTTPException(403, "writing is off; `ledger serve --tokens FILE` turns it on")
        token = self.identify(authorization)
        if token.scope != scope:
            raise HTTPException(
                403, f"this needs the scope {scope}, and the token {token.name} has {token.scope}"
            )
        return token


def _secret(authorization: str) -> str:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "basic":
        try:
            return base64.b64decode(value).decode().partition(":")[2]
        except ValueError:
            return ""
    return value.strip() if scheme.lower() == "bearer" else ""


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _is_loopback(host: str) -> bool:
    return address.is_loopback if (address := _address(host)) else host == "localhost"
