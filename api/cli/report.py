"""The `report` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from api.cli.place import AsJson, StageName, open_study
from api.cli.read import Control, Metric, Treatment, Where
from api.cli.terminal import emit, say, say_json
from ledger import InputError
from ledger.store import FILE_NAME

if TYPE_CHECKING:
    from stages.history import History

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

    from audit.exploration import Question
    from audit.report import contents, files
    from audit.study import verify
    from ledger.files import make_folder, replacing

    if as_json and format and output is None:
        raise InputError("--json and --format both claim standard output; add --output FILE")
    format = files.choose_format(format, None if output is None else output.suffix)
    question = Question.parse(metric, treatment, control, where)
    log = open_study(context)
    study = verify(log)
    made, written = contents.report(study, stage, question), []
    if output is not None:
        _require_free(output, _inputs(study.history, log.folder) if log.folder else set())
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


def _require_free(output: Path, inputs: set[Path]) -> None:
    """A report may replace a file, but nothing that this study or another is made of."""
    from ledger import bundle

    place = output.resolve()
    in_frozen = any(
        folder.name.casefold() == "frozen" and folder.with_name(FILE_NAME).exists()
        for path in (place, output.parent.resolve() / output.name)
        for folder in (path, *path.parents)
    )
    if any(part.casefold().startswith(FILE_NAME) for part in place.parts[-2:]) or in_frozen:
        what = f"belongs to a study's {FILE_NAME} or frozen/"
    elif place in inputs:
        what = "is a file of a frozen design"
    elif output.exists() and not output.is_file():
        what = "is not a regular file"
    elif output.exists() and bundle.looks_like_one(output):
        what = "is an exported study"
    else:
        return
    raise InputError(f"{output} {what}; choose another name for the report")


def _inputs(history: "History", folder: Path) -> set[Path]:
    paths = set()
    for stage in history.stages.values():
        if source := stage.versions[-1].event.record.source:
            design, names = folder / source, map(stage.frozen.name, stage.frozen.manifest.files)
            paths |= {design, *(design.parent / name for name in names)}
    return {path.resolve() for path in paths}
