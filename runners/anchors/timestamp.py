"""Asking a time-stamping authority, which the user names, to vouch for the current checkpoint."""

import http.client
import re
import urllib.request
from urllib.parse import urlsplit

from ledger import InputError, LedgerError, Log
from ledger.blobs import Blob
from ledger.events import Draft, Stamped
from ledger.stamps import Stamp, request_for

_SECONDS = 30
_LONGEST_REPLY = 1 << 20


class StampError(LedgerError):
    """The authority gave no usable stamp. Nothing was appended."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    """The user named one authority, and a redirect would contact another unasked."""

    def redirect_request(self, *arguments: object, **options: object) -> None:
        return None


def require_address(url: str) -> None:
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            parts.hostname.encode("idna")  # raises for a name that could not be looked up
            if re.fullmatch("[!-~]+", url):
                return
    except ValueError:
        pass
    raise InputError(f"a time-stamping authority is an http or https address, not {url!r}")


def stamp(log: Log, url: str) -> tuple[int, Stamp]:
    """The number of events stamped, and the stamp. The authority sees only a hash."""
    require_address(url)
    checkpoint = log.writer.sign_again(log.verify().size)  # a missing key is found before asking
    request = request_for(checkpoint.note)
    post = urllib.request.Request(
        url, request.as_bytes(), {"Content-Type": "application/timestamp-query"}
    )
    try:
        with urllib.request.build_opener(_NoRedirects).open(post, timeout=_SECONDS) as response:
            reply = response.read(_LONGEST_REPLY)
        found = Stamp.parse(reply, checkpoint.note)
        if found.response.tst_info.nonce != request.nonce:
            raise InputError("it answered another request")
        if not found.response.signed_data.certificates:
            raise InputError("it lacks the authority's certificate, so nobody could check it")
    except (OSError, http.client.HTTPException, InputError) as error:
        raise StampError(f"no time stamp from {url}: {error}; `ledger stamp` tries again") from None
    log.writer.append(Draft.of(Stamped(checkpoint.note), {"token": Blob.of(reply)}))
    return checkpoint.size, found
