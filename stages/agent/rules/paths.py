"""Operations on paths as text, which never touch a disk."""

import posixpath
import re
from fnmatch import fnmatchcase, translate
from functools import lru_cache


def resolve(path: str, folder: str | None) -> str:
    """Join the path to the folder, unless it starts with `~` or an unknown variable."""
    if folder and path[:1] not in ("~", "$"):
        path = posixpath.join(folder, path)
    return posixpath.normpath(path)


def within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def same(one: str, other: str) -> bool:
    """Return whether the paths are equal, or one is relative and is the end of the other."""
    return one == other or one.endswith("/" + other) or other.endswith("/" + one)


def is_glob(path: str) -> bool:
    return "*" in path or "?" in path or "[" in path


def covers(glob: str, path: str) -> bool:
    """Return whether a glob names the path or a folder above it. Only `**` crosses folders."""
    parts = path.split("/")
    reached = {0}
    for wanted in glob.split("/") if glob not in (".", "/") else ():
        if wanted == "**":
            reached = set(range(min(reached), len(parts) + 1))
        else:
            ahead = ((n, parts[n]) for n in reached if n < len(parts))
            reached = {n + 1 for n, part in ahead if part == wanted or fnmatchcase(part, wanted)}
        if not reached:
            return False
    return True


def matches_anywhere(path: str, globs: list[str]) -> bool:
    names, nested = _compile(tuple(globs))
    return any(map(names.match, path.split("/"))) or any(covers(glob, path) for glob in nested)


@lru_cache(maxsize=16)
def _compile(globs: tuple[str, ...]) -> tuple[re.Pattern[str], list[str]]:
    bare = [glob.strip("/") for glob in globs]
    names = "|".join(translate(glob) for glob in bare if "/" not in glob)
    return re.compile(names or "(?!)"), [f"**/{glob}" for glob in bare if "/" in glob]
