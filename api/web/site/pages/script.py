"""The files that a stage's analysis script saved."""

import re

from starlette.exceptions import HTTPException

from ledger import UnreadableError
from ledger.api.web.site.context import Download, PageContext, nth, pick
from ledger.audit.report.images import IMAGE_TYPES, image_ending


def saved(context: PageContext, name: str, seq: int, number: int) -> Download:
    """Return a file as an attachment. An `img` shows it, but it never opens as a page of ours."""
    script = context.stage(name).analysis.script
    runs = {str(run.event): run for run in ([script, *script.earlier] if script else [])}
    figure = nth(pick(runs, str(seq), "script at event").figures, number, "figure")
    try:
        content = context.blob(figure.blob)
    except UnreadableError as error:
        raise HTTPException(403, f"This file cannot be read: {error}.") from None
    media = IMAGE_TYPES.get(image_ending(figure.name) or "", "application/octet-stream")
    return Download(content, media, re.sub(r"[^A-Za-z0-9.]+", "-", figure.name)[-100:] or "figure")
