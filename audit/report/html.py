"""A document as one HTML file, which has no script and makes no request."""

from base64 import b64encode
from pathlib import Path

import jinja2

from ledger.audit.figures import Figure, in_words
from ledger.audit.report.document import Document
from ledger.audit.report.drawing import as_svg
from ledger.audit.tables import text_of_cell, unwrapped


def render(document: Document) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "kind": lambda block: type(block).__name__,
        "text": lambda cell: unwrapped(text_of_cell(cell)),
        "in_words": in_words,
        "data_uri": _data_uri,
    }
    return environment.get_template("page.html").render(document=document)


def _data_uri(figure: Figure) -> str:
    """Return an SVG as an image, in which it can neither run, fetch, nor clash with other ids."""
    return f"data:image/svg+xml;base64,{b64encode(as_svg(figure)).decode()}"
