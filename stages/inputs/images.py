"""Images: telling their format from their bytes, and sending them as data URLs."""

import base64
import re

from ledger import InputError

# The formats that model APIs take.
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
}
_DATA_URL = re.compile(r"data:(\w{1,20}/[\w.+-]{1,40});base64,([A-Za-z0-9+/]+)=*")


def image_format(content: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, content)), None)


def data_url(name: str, content: bytes) -> str:
    """Return an image as a data URL. Raises InputError for anything that is not an image."""
    if (kind := image_format(content)) is None:
        raise InputError(f"{name} is not a PNG, JPEG, GIF or WebP image")
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def without_base64(text: str) -> str:
    """Return the text with each data URL as its type and size, as in `[image/png, 68 bytes]`."""
    return _DATA_URL.sub(lambda url: f"[{url[1]}, {len(url[2]) * 3 // 4:,} bytes]", text)
