"""The `report` command."""

from pathlib import Path
from typing import Annotated

import typer

from ledger import InputError
from ledger.api.cli.arguments import AsJson, StageName, open_study
from ledger.api.cli.read import Control, Metric, Treatment, Where
from ledger.api.cli.terminal import emit, say, say_json

app = typer.Typer()


@app.command()
def report(
    context: typer.Context,
    stage: StageName,
    format: Annotated[
        str | None,
        typer.Option("--format", metavar="FORMAT", help="markdown (md), html or latex (tex)."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Its suffix implies the format."),
    ] = None,
    metric: Metric = None,
    treatment: Treatment = None,
    control: Control = None,
    where: Where = None,
    as_json: AsJson = False,
) -> None:
    """Verify the log, then write a stage's report: by default as Markdown, on standard output.

    Example: ledger report pilot -o pilot.html
    """
    from msgspec.structs import asdict

    from ledger.audit.analysis.exploration import ContrastQuery
    from ledger.audit.report import contents, files
    from ledger.audit.verify.study import verify
    from ledger.files import make_folder, replacing
    from ledger.stages.freeze.working_files import require_replaceable

    if as_json and format and output is None:
        raise InputError("--json and --format both claim standard output; add --output FILE")
    format = files.choose_format(format, None if output is None else output.suffix)
    question = ContrastQuery.parse(metric, treatment, control, where)
    log = open_study(context)
    study = verify(log)
    made, written = contents.report(study, stage, question), []
    if output is not None:
        require_replaceable(output, study.history, log.folder)
        make_folder(output.parent)
        for name, content in files.as_files(made.document, format, output.name).items():
            with replacing(output.with_name(name)) as file:
                file.write(content)
            written.append(str(output.with_name(name)))
    if as_json:
        more = {"timeline": made.timeline, "checkpoint": made.checkpoint, "files": written}
        say_json(asdict(made.analysis) | more)
    elif written:
        say(f"Wrote {', '.join(reversed(written))}.")
    else:
        emit(files.as_text(made.document, format))
