"""Images that an analysis script saved. They are untrusted, and only ever shown as images."""

import re
from base64 import b64encode
from hashlib import sha256

from msgspec import Struct

IMAGE_TYPES = {
    "png": "image/png",
    "jpg": "image/jpeg",
    "jpeg": "image/jpeg",
    "gif": "image/gif",
    "webp": "image/webp",
    "svg": "image/svg+xml",
}
_VIEW_BOX = re.compile(rb"""viewBox=["'][-\d.]+[ ,]+[-\d.]+[ ,]+([\d.]+)[ ,]+([\d.]+)["']""")
_FRAME = (
    b'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %s %s">'
    b'<image width="100%%" height="100%%" href="%s"/></svg>\n'
)


def image_ending(name: str) -> str | None:
    """Return the ending of a file's name, if it is that of an image which browsers show."""
    return ending if (ending := name.rpartition(".")[2].lower()) in IMAGE_TYPES else None


class SavedImage(Struct, frozen=True):
    title: str
    ending: str
    content: bytes

    @property
    def data_uri(self) -> str:
        return f"data:{IMAGE_TYPES[self.ending]};base64,{b64encode(self.content).decode()}"

    def file_name(self, stage: str) -> str:
        return f"{stage}-script-{sha256(self.content).hexdigest()[:16]}.{self.ending}"

    def as_file(self) -> bytes:
        """Return bytes that are safe to open. An SVG is inert as an image inside another."""
        if self.ending != "svg":
            return self.content
        box = _VIEW_BOX.search(self.content[:4096])
        return _FRAME % (*(box.groups() if box else (b"800", b"600")), self.data_uri.encode())
