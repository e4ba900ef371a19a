"""The file of tokens. It holds no secret: only hashes, and names of environment variables."""

import os
import re
import secrets
import tomllib
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Literal

from ledger import InputError, files
from ledger.stages.inputs.text import decode, read_bytes
from ledger.stages.inputs.toml import TomlTable, validate

Scope = Literal["runner", "auditor", "reader"]

STRONG = "a token has 32 or more ASCII characters, of at least 10 kinds, and no space"
_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.@-]{0,63}")


@dataclass(frozen=True)
class Token:
    """A named right to use the HTTP API, known by the hash of its secret."""

    name: str
    scope: Scope
    digest: bytes


class _TokenEntry(TomlTable):
    name: str
    scope: Scope
    sha256: str | None = None
    env: str | None = None


class _TokenFile(TomlTable):
    tokens: list[_TokenEntry] = []


def digest_of(secret: str) -> bytes:
    return sha256(secret.encode()).digest()


def is_strong(secret: str) -> bool:
    return bool(re.fullmatch(r"[!-~]{32,}", secret)) and len(set(secret)) >= 10


def read_tokens(path: Path) -> list[Token]:
    """Return the tokens in a file, which must have at least one."""
    tokens: dict[bytes, Token] = {}
    for entry in _entries(path, decode(str(path), read_bytes(path))):
        digest = _digest(f"{path}: {entry.name}", entry)
        if digest in tokens:
            raise InputError(f"{path}: {entry.name} has the same secret as {tokens[digest].name}")
        tokens[digest] = Token(entry.name, entry.scope, digest)
    if not tokens:
        raise InputError(f"{path} has no tokens; `ledger token` makes one")
    return list(tokens.values())


def add_token(path: Path, name: str, scope: Scope) -> str:
    """Add a new token to the file, which need not exist, and return its secret."""
    _require_name(path, name)
    secret = f"ledger_{secrets.token_urlsafe(32)}"
    entry = f'name = "{name}"\nscope = "{scope}"\nsha256 = "{digest_of(secret).hex()}"\n'
    with files.writing(path), files.locked(path.parent):
        earlier = decode(str(path), read_bytes(path)) if path.exists() else ""
        text = f"{earlier.rstrip()}\n\n[[tokens]]\n{entry}".lstrip()
        _entries(path, text)
        with files.replacing(path, 0o600) as file:
            file.write(text.encode())
    return secret


def _entries(path: Path, text: str) -> list[_TokenEntry]:
    try:
        entries = validate(_TokenFile, str(path), tomllib.loads(text)).tokens
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    names = [entry.name.casefold() for entry in entries]
    for entry in entries:
        _require_name(path, entry.name)
        if names.count(entry.name.casefold()) > 1:
            raise InputError(f"{path}: two tokens cannot both be named {entry.name}")
    return entries


def _require_name(path: Path, name: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{path}: a token's name is up to 64 letters, digits and _.@-, not {name!r:.80}"
        )


def _digest(place: str, entry: _TokenEntry) -> bytes:
    if (entry.sha256 is None) == (entry.env is None):
        raise InputError(f"{place}: give either sha256 or env")
    if entry.sha256 is not None:
        if not re.fullmatch(r"[0-9a-fA-F]{64}", entry.sha256):
            raise InputError(f"{place}: sha256 is the secret's hash, in 64 hex digits")
        return bytes.fromhex(entry.sha256)
    # The variable goes unnamed, in case the secret itself was put there by mistake.
    if not (secret := os.environ.get(entry.env or "")):
        raise InputError(f"{place}: the environment variable that env names is not set")
    if not is_strong(secret):
        raise InputError(f"{place}: its secret is weak: {STRONG}; `ledger token` makes one")
    return digest_of(secret)
