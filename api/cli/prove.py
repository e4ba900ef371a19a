"""Commands that prove things about the log."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ledger import InputError, VerificationError
from ledger.api.cli.arguments import AsJson, input_path, open_study
from ledger.api.cli.terminal import emit, note, say, say_json, say_list
from ledger.api.cli.trust import Checkpoints, Key, read_key, read_trust_anchors
from ledger.notes import VerifierKey

if TYPE_CHECKING:
    from ledger import Log
    from ledger.api.verification import Verification

app = typer.Typer()


@app.command()
def verify(
    context: typer.Context,
    checkpoints: Checkpoints = None,
    key: Key = None,
    roots: Annotated[
        list[Path] | None,
        typer.Option("--tsa-root", metavar="FILE", help="A time-stamping authority's root."),
    ] = None,
    proof: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Check this inclusion proof, with --key and no study."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the log and the protocol, and say what that does and does not establish.

    Example: ledger -C study.ledger verify --checkpoint published.txt --key VKEY
    """
    from ledger.api.verification import Verification
    from ledger.audit.verify import study

    try:
        if proof is None:
            anchors = read_trust_anchors(context, key, checkpoints or [], roots or [])
            result = Verification.passed(study.verify(open_study(context), anchors))
        elif checkpoints or roots:
            raise InputError("--proof goes with --key alone")
        else:
            result = _verify_proof(input_path(context, proof), read_key(key))
    except VerificationError as error:
        result = Verification.failed(error)
    if as_json:
        say_json(result)
    else:
        say("Verified." if result.ok else "NOT VERIFIED.")
        say_list("Problems", map(str, result.problems))
        say_list("Established", result.established)
        say_list("Not established", result.not_established)
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def checkpoint(context: typer.Context, as_json: AsJson = False) -> None:
    """Print the signed checkpoint. Whoever keeps it can later detect a rewrite.

    Example: ledger checkpoint > checkpoint.txt
    """
    head = open_study(context).verify().checkpoint
    say_json(head) if as_json else emit(head.note)


@app.command()
def prove(
    context: typer.Context,
    seq: Annotated[int, typer.Argument(metavar="SEQ", help="The event's number.")],
    as_json: AsJson = False,
) -> None:
    """Print a proof that an event is in the log, which `verify --proof` checks without it.

    Example: ledger prove 1 > freeze.proof
    """
    from ledger.proofs import Proof

    proof = Proof.of(open_study(context).verify(), seq)
    say_json({"seq": seq, "proof": str(proof)}) if as_json else emit(str(proof))


@app.command()
def stamp(
    context: typer.Context,
    tsa: Annotated[
        str, typer.Option(metavar="URL", envvar="LEDGER_TSA", help="An RFC 3161 authority.")
    ],
    as_json: AsJson = False,
) -> None:
    """Record an authority's time stamp of the current checkpoint. It is sent only a hash.

    Example: ledger stamp --tsa https://tsa.example.org/
    """
    facts, sentence = stamped(open_study(context), tsa)
    say_json(facts) if as_json else say(sentence)


@app.command()
def export(
    context: typer.Context,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Such as study.ledger.")],
    as_json: AsJson = False,
) -> None:
    """Write the whole study as one file, which a reviewer opens with `ledger -C FILE`.

    Example: ledger export study.ledger
    """
    from ledger import bundle
    from ledger.audit.verify.leaks import exposures
    from ledger.audit.verify.study import verify
    from ledger.runners.private_values import private_values

    if file.exists() and not bundle.looks_like_one(file):
        raise InputError(f"{file} exists and is not a bundle; choose another name")
    history = verify(open_study(context)).history
    bundle.export(history.log, file)
    warnings = exposures(history, private_values())
    note("Warning: a bundle holds all recorded content that is not sealed. Read it before sharing.")
    for warning in warnings:
        note(f"Warning: {warning}; see `ledger redact --help`.")
    sealed = [stage.name for stage in history.stages.values() if stage.sealed]
    size, length = history.log.size, file.stat().st_size
    if as_json:
        say_json({"size": size, "bytes": length, "sealed": sealed, "warnings": warnings})
    else:
        still = f" Still sealed: {', '.join(sealed)}." if sealed else ""
        say(f"Wrote {size:,} events to {file} ({length:,} bytes).{still}")


def stamped(log: "Log", url: str) -> tuple[dict[str, object], str]:
    """Stamp the log, and give the result as JSON and as a sentence."""
    from ledger.runners.anchors.timestamp import stamp

    size, found = stamp(log, url)
    sentence = f"Stamped: events 0 to {size - 1} existed by {found.time:%Y-%m-%d %H:%M:%S} UTC."
    return {"size": size, "time": found.time}, sentence


def _verify_proof(path: Path, key: VerifierKey | None) -> "Verification":
    from ledger.api.verification import Verification
    from ledger.proofs import Proof
    from ledger.stages.inputs.text import decode, read_bytes

    if key is None:
        raise InputError("a proof shows nothing without the key that signed it: pass --key")
    text = decode(str(path), read_bytes(path))
    try:
        proof = Proof.parse(text.strip() + "\n")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    event, head = proof.verify(key), proof.checkpoint
    established = f"Event {proof.seq} ({event.type}) is among {head.size:,} that this key signed."
    return Verification(
        True, head.size, (), [established], ["Anything about the others."], head.note
    )
