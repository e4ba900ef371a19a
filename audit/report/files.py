"""The formats of a report, and the files that make it up in each."""

from ledger import InputError
from ledger.audit.report import html, latex, markdown
from ledger.audit.report.document import Document
from ledger.stages.inputs.text import choices

_NAMES = ["markdown", "html", "latex"]
_FORMATS = {name: name for name in _NAMES} | {"md": "markdown", "htm": "html", "tex": "latex"}


def choose_format(asked: str | None, suffix: str | None) -> str:
    """Return the format `asked` for, else the one that `suffix` implies, else Markdown."""
    if asked is not None:
        if asked.lower() not in _FORMATS:
            raise InputError(f"--format: there is no format {asked!r}{choices(asked, _NAMES)}")
        return _FORMATS[asked.lower()]
    if suffix is not None and suffix[1:].lower() not in _FORMATS:
        raise InputError(
            f"--output: the suffix {suffix!r} names no format; use .md, .html or .tex, or --format"
        )
    return _FORMATS[suffix[1:].lower()] if suffix else "markdown"


def as_text(document: Document, format: str) -> str:
    """Return the report as one text that needs no file beside it."""
    if format == "markdown":
        return markdown.render(document)
    return html.render(document) if format == "html" else latex.render(document)


def as_files(document: Document, format: str, name: str) -> dict[str, bytes]:
    """Return the report's files by name: first the figures that it links to, then itself."""
    if format != "markdown":
        return {name: as_text(document, format).encode()}
    return markdown.figure_files(document) | {name: markdown.render(document, linked=True).encode()}
