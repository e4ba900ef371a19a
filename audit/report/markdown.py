"""A document as Markdown: CommonMark, with GitHub's tables."""

import re
from hashlib import sha256

from ledger.audit.figures import Figure, as_text, in_words
from ledger.audit.report.document import Block, Bullets, Document, Heading, Paragraph, Verbatim
from ledger.audit.report.drawing import as_svg
from ledger.audit.report.images import SavedImage
from ledger.audit.tables import Table, text_of_cell, unwrapped

# Only what could be markup where it stands, so that the source stays readable in a terminal.
# No link can form without one of `](`, `][` and `]:`.
_INLINE = re.compile(r"[\\`*~$|#{]|<(?! )|&(?=#?\w+;)|\](?=[(\[:])|(?<![^\W_])_|_(?![^\W_])")
_BLOCK_START = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[-+>=\[]))")


def render(document: Document, *, linked: bool = False) -> str:
    """Return the Markdown. Figures are drawn in text, or `linked` to those of `figure_files`."""
    blocks = [Heading(document.title, 1), *document.blocks]
    return "\n\n".join(_block(block, document.stage, linked) for block in blocks) + "\n"


def figure_files(document: Document) -> dict[str, bytes]:
    figures = (block for block in document.blocks if isinstance(block, Figure))
    images = (block for block in document.blocks if isinstance(block, SavedImage))
    saved = {image.file_name(document.stage): image.as_file() for image in images}
    return {_file_name(document.stage, figure): as_svg(figure) for figure in figures} | saved


def _file_name(stage: str, figure: Figure) -> str:
    """Name a figure by its content, so that a later report never overwrites an earlier one's."""
    name = re.sub(r"[^A-Za-z0-9]+", "-", figure.name)
    return f"{stage}-{name}-{sha256(ascii(figure).encode()).hexdigest()[:8]}.svg"


def _block(block: Block, stage: str, linked: bool) -> str:
    match block:
        case Heading():
            return f"{'#' * block.level} {_inline(block.text)}"
        case Paragraph():
            return _line(block.text)
        case Bullets():
            return "\n".join(f"- {_line(line)}" for line in block.lines)
        case Verbatim():
            return _fenced(block)
        case Table():
            return _captioned(block, _table(block))
        case SavedImage():
            link, otherwise = (
                f"![As the script saved it]({block.file_name(stage)})",
                "Use --output to see it.",
            )
            return f"**{_inline(block.title)}**\n\n{link if linked else otherwise}"
    if not linked:
        return _captioned(block, _fenced(Verbatim(as_text(block))))
    words = _inline(in_words(block).translate(str.maketrans("[]", "()")))
    return _captioned(block, f"![{words}]({_file_name(stage, block)})")


def _captioned(block: Table | Figure, body: str) -> str:
    title = block.title and f"**{_inline(block.title)}**"
    return "\n\n".join(filter(None, [title, body, _line(block.note)]))


def _table(table: Table) -> str:
    rows = [[_inline(column) for column in table.columns]]
    rows += [[_inline(text_of_cell(cell)) for cell in row] for row in table.rows]
    longest = [max(len(row[index]) for row in rows) for index in range(len(table.columns))]
    widths = [max(3, min(40, length)) for length in longest]
    layout = [(width, table.numeric(index)) for index, width in enumerate(widths)]
    rows.insert(1, ["-" * (width - 1) + (":" if right else "-") for width, right in layout])
    padded = (
        (c.rjust(w) if right else c.ljust(w) for c, (w, right) in zip(row, layout, strict=True))
        for row in rows
    )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in padded)


def _fenced(block: Verbatim) -> str:
    text = "\n".join(block.lines)
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}{'diff' if block.diff else 'text'}\n{text}\n{fence}"


def _inline(text: str) -> str:
    return _INLINE.sub(r"\\\g<0>", unwrapped(text))


def _line(text: str) -> str:
    return _BLOCK_START.sub(r"\1\\", _inline(text))
