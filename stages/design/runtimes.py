"""Runtimes by name, and the lock file that pins each to exact conda-forge packages."""

import re
from typing import Annotated

from pydantic import AfterValidator, Field

from ledger.stages.inputs.toml import TomlTable, read_toml, validate

# The conda-forge package that provides each language.
PACKAGES = {"python": "python", "node": "nodejs", "sqlite": "libsqlite"}


def runtime_name(text: str) -> str:
    if not re.fullmatch(rf"({'|'.join(PACKAGES)})=[0-9]+\.[0-9]+\.[0-9]+", text):
        raise ValueError(
            f"expected python=, node= or sqlite= and a full version, such as python=3.9.23; "
            f"found {text!r}"
        )
    return text


RuntimeName = Annotated[str, AfterValidator(runtime_name)]
_Package = Annotated[str, Field(pattern=r"^[\w-]+/\w[\w.+!-]*-[^-/]+-[^-/]+\.(conda|tar\.bz2)$")]
Pins = dict[_Package, Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]]  # SHA-256 by subdir/file
_Image = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$")]
# With a repository, a digest that a registry serves; without, the id of a local image.
_PinnedImage = Annotated[str, Field(pattern=r"^([A-Za-z0-9_./:-]+@)?sha256:[0-9a-f]{64}$")]


def language_of(runtime: str) -> str:
    return runtime.partition("=")[0]


class Lock(TomlTable):
    """Holds names and hashes, and no download address."""

    runtimes: dict[RuntimeName, dict[Annotated[str, Field(pattern=r"^[\w-]+$")], Pins]] = {}
    images: dict[_Image, _PinnedImage] = {}  # by the name that the design gives

    @classmethod
    def parse(cls, name: str, content: bytes) -> "Lock":
        return validate(cls, name, read_toml(name, content))

    def text(self) -> str:
        lines = ["# Written by `ledger lock`: conda-forge packages and their SHA-256."]
        for runtime, platforms in sorted(self.runtimes.items()):
            for platform, pins in sorted(platforms.items()):
                lines += ["", f'[runtimes."{runtime}".{platform}]']
                lines += [f'"{package}" = "{digest}"' for package, digest in sorted(pins.items())]
        if self.images:
            lines += ["", "[images]"]
            lines += [f'"{name}" = "{digest}"' for name, digest in sorted(self.images.items())]
        return "\n".join(lines) + "\n"
