"""A user's program, the local modules that it imports and its data files, as a job takes them."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from ledger import InputError
from ledger.runners.runtimes.inside.workspace import MOST_FILES, OUTPUT_LIMIT, SUFFIXES
from ledger.stages.design.runtimes import language_of
from ledger.stages.inputs.json_text import read_json
from ledger.stages.inputs.text import decode, read_bytes

_LANGUAGES = {".py": "python", ".js": "node", ".cjs": "node", ".mjs": "node", ".sql": "sqlite"}
# What a worker itself keeps beside the program.
_TAKEN = {"work", "tmp", *(f"program.{suffix}" for suffix in SUFFIXES.values())}
_CODING = re.compile(rb"\A((?:.*\n)??[ \t\f]*#.*?coding[:=][ \t]*)([-\w.]+)")
# Imports are found in the text, since this Python cannot parse a newer one's syntax.
_PYTHON_IMPORT = re.compile(
    r"""(?:^|[;:])[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import\b|import[ \t]+((?:[\w., \t]|\\\n)+))
    | (?:import_module|__import__)\(\s*["'](\w+)""",
    re.MULTILINE | re.VERBOSE,
)
_NODE_IMPORT = re.compile(r"""\b(?:require|import|from)\s*\(?\s*["'`](\.\.?/[^"'`\n]*)["'`]""")


class Program(Struct, frozen=True):
    source: str
    beside: dict[str, str]  # the local modules, by their paths from the program's folder

    def job_files(self, files: Mapping[str, str]) -> dict[str, str]:
        """Return the data files and modules, by their paths from a job's folder."""
        data = {name: text for name, text in files.items() if name.split("/")[0] not in _TAKEN}
        # A job's folder lies in its program's, so `../` puts a file beside the program.
        return {**files, **{f"../{name}": text for name, text in (data | self.beside).items()}}


def read_program(path: Path, runtime: str) -> Program:
    """Return a program's source, with that of each local module that it imports."""
    language = language_of(runtime)
    if (written_in := _LANGUAGES.get(path.suffix.lower(), language)) != language:
        raise InputError(f"{path} is a program for {written_in}, and its runtime is {runtime}")
    source = _source(path)
    folder = path.resolve().parent
    beside: dict[str, str] = {}
    queue = [(folder / path.name, source)]
    for importer, text in queue:
        for module in _imported(language, folder, importer, text):
            name = os.path.relpath(module, folder)
            if name.startswith("../"):
                raise InputError(
                    f"{importer.name} imports {name}, and only modules in the folder of {path} "
                    "or below it are taken; gate a small program above both that imports it"
                )
            if name.split("/")[0] in _TAKEN:
                raise InputError(f"{module}: gate uses the name {name.split('/')[0]}; rename it")
            if name not in beside:
                beside[name] = _source(module)
                queue.append((module, beside[name]))
    if language == "node" and _is_es_module(folder / path.name):
        beside.setdefault("package.json", '{"type": "module"}')
    return Program(source, beside)


def read_files(paths: Sequence[Path], study: Path | None) -> dict[str, str]:
    """Return data files' text, by path from the study or the current folder, or else by name."""
    found: dict[str, str] = {}
    bases = [Path(os.path.abspath(folder)) for folder in (study, ".") if folder]
    for given in paths:
        top = Path(os.path.abspath(given))
        base = next(filter(top.is_relative_to, bases), top.parent)
        for path in sorted(filter(Path.is_file, top.rglob("*"))) if top.is_dir() else [top]:
            name = path.relative_to(base).as_posix()
            content = read_bytes(path, name if top.is_dir() else str(given))
            if len(content) >= OUTPUT_LIMIT or len(found) >= MOST_FILES:
                raise InputError(
                    f"--file {name}: at most {MOST_FILES} files are taken, each of under "
                    f"{OUTPUT_LIMIT:,} bytes; give a sample of the data"
                )
            try:
                text = content.decode()
            except UnicodeDecodeError:
                raise InputError(
                    f"--file {name} is not UTF-8 text, and gate takes no other data files; "
                    "convert it, or have the program open it by its absolute path"
                ) from None
            if found.setdefault(name, text) != text:
                raise InputError(f"--file names two different files called {name}; rename one")
    return found


def _source(path: Path) -> str:
    content = read_bytes(path)
    if path.suffix == ".py" and (declared := _CODING.match(content)):
        # The worker writes UTF-8, so the declaration has to say so.
        return decode(str(path), _CODING.sub(rb"\1utf-8", content), declared[2].decode())
    return decode(str(path), content)


def _imported(language: str, folder: Path, importer: Path, text: str) -> Iterator[Path]:
    if language == "python":
        for match in _PYTHON_IMPORT.finditer(text):
            for name in re.findall(r"(?:^|,)[\s\\]*(\w+)", match[1] or match[2] or match[3]):
                yield from filter(Path.is_file, [folder / f"{name}.py"])
                yield from sorted((folder / name).rglob("*.py"))
    elif language == "node":
        for name in _NODE_IMPORT.findall(text):
            stem = os.path.normpath(importer.parent / name)
            candidates = (Path(stem + end) for end in ("", ".js", ".json", "/index.js"))
            yield from list(filter(Path.is_file, candidates))[:1]


def _is_es_module(path: Path) -> bool:
    if path.suffix in (".mjs", ".cjs"):
        return path.suffix == ".mjs"
    package = next(filter(Path.is_file, (up / "package.json" for up in path.parents)), None)
    settings = read_json(str(package), read_bytes(package)) if package else {}
    return isinstance(settings, dict) and settings.get("type") == "module"
