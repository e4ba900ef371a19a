"""The options by which a reviewer brings what did not come with the log."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledger.api.cli.arguments import input_path
from ledger.notes import VerifierKey

if TYPE_CHECKING:
    from ledger.audit.verify.trust import TrustAnchors

Checkpoints = Annotated[
    list[Path] | None,
    typer.Option("--checkpoint", metavar="FILE", help="One kept elsewhere. Repeatable."),
]
Key = Annotated[
    str | None, typer.Option(metavar="VKEY", help="The author's verifier key, or its file.")
]


def read_key(text: str | None) -> VerifierKey | None:
    from ledger.stages.inputs.text import decode, read_bytes

    if text is not None and os.path.isfile(text):
        text = decode(text, read_bytes(Path(text)))
    return None if text is None else VerifierKey.parse(text.strip())


def read_trust_anchors(
    context: typer.Context, key: str | None, checkpoints: Sequence[Path], roots: Sequence[Path] = ()
) -> "TrustAnchors":
    from ledger.audit.verify.trust import TrustAnchors
    from ledger.stages.freeze.commitments import read_checkpoint
    from ledger.stages.inputs.text import read_bytes

    known = read_key(key)
    held = [read_checkpoint(input_path(context, path)) for path in checkpoints]
    certificates = []
    for path in roots:
        from ledger.stamps import read_roots

        certificates += read_roots(str(path), read_bytes(input_path(context, path)))
    return TrustAnchors(known, held, certificates)
