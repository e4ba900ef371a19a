"""The part of a report that shows the author's analysis script, with its figures."""

from collections.abc import Iterator

from ledger import UnreadableError
from ledger.audit.analysis.script import BoundedReader, ScriptAnalysis
from ledger.audit.analysis.script_summary import script_sections
from ledger.audit.report.document import Block, Bullets, Heading, Paragraph
from ledger.audit.report.images import SavedImage, image_ending
from ledger.stages.events.script import FIGURES_BYTES
from ledger.stages.events.stage import Stage


def script_blocks(stage: Stage, script: ScriptAnalysis | None) -> Iterator[Block]:
    reader = BoundedReader(stage, 2 * FIGURES_BYTES)
    runs = [script, *reversed(script.earlier)] if script else []
    for run, section in zip(runs, script_sections(script), strict=True):
        yield Heading(section.title, 3)
        yield Bullets(section.lines)
        for figure in run.figures:
            try:
                if ending := image_ending(figure.name):
                    yield SavedImage(figure.name, ending, reader.read(figure.blob))
            except UnreadableError as error:
                yield Paragraph(f"{figure.name} is not shown: {error}.")
