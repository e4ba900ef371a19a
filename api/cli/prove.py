"""Commands that prove things about the log."""

import typer

from api.cli.place import AsJson, open_study
from api.cli.terminal import say, say_json, say_list

app = typer.Typer()


@app.command()
def verify(context: typer.Context, as_json: AsJson = False) -> None:
    """Check the chain, tree, signature, blobs, frozen/ and protocol, and say what that shows.

    Example: ledger verify
    """
    from api.verification import Verification
    from audit.study import verify
    from ledger import VerificationError

    try:
        result = Verification.passed(verify(open_study(context)))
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
