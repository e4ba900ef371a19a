"""Images: telling their format from their bytes, and sending them as data URLs."""

import base64
import re

from ledger import InputError
from ledger.strictjson import Json

# The formats that model APIs take.
_SIGNATURES = {
    "png": rb"\x89PNG\r\n\x1a\n",
    "jpeg": rb"\xff\xd8\xff",
    "gif": rb"GIF8[79]a",
    "webp": rb"(?s)RIFF....WEBP",
}
_DATA_URL = re.compile(r"data:(image/[\w.+-]{1,40});base64,([A-Za-z0-9+/]+)=*")


def image_format(content: bytes) -> str | None:
    return next((kind for kind, start in _SIGNATURES.items() if re.match(start, content)), None)


def data_url(name: str, content: bytes) -> str:
    """Return an image as a data URL. Raises InputError for anything that is not an image."""
    if (kind := image_format(content)) is None:
        raise InputError(f"{name} is not a PNG, JPEG, GIF or WebP image")
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"


def without_base64(value: Json) -> Json:
    """Return a value with each image's data URL as its type and size: `[image/png, 68 bytes]`."""
    if isinstance(value, dict):
        return {key: without_base64(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(without_base64, value))
    if isinstance(value, str):
        return _DATA_URL.sub(lambda url: f"[{url[1]}, {len(url[2]) * 3 // 4:,} bytes]", value)
    return value
