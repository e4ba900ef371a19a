"""Finding a user's function and the local modules that it imports, without running any of it."""

import ast
import posixpath
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator

from ledger import InputError
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.text import suggest


def function_name(text: str) -> str:
    file, _, name = text.rpartition(":")
    if not file.endswith(".py") or not name.isidentifier():
        raise ValueError(f'expected FILE.py:NAME, such as "trial.py:run", found {text!r}')
    return text


FunctionName = Annotated[str, AfterValidator(function_name)]


@dataclass(frozen=True)
class Function:
    file: str
    name: str
    module: str  # dotted, when the file is inside a package
    roots: tuple[str, ...]  # the folders on sys.path, relative to the design

    @classmethod
    def locate(cls, text: str, exists: Callable[[str], bool]) -> "Function":
        file, _, name = text.rpartition(":")
        file = posixpath.normpath(file.replace("\\", "/"))
        folder, module = posixpath.split(file.removesuffix(".py"))
        own_folder = folder
        while posixpath.basename(folder) not in ("", "..") and exists(f"{folder}/__init__.py"):
            folder, package = posixpath.split(folder)
            module = f"{package}.{module}"
        return cls(file, name, module, tuple(dict.fromkeys([folder, "", own_folder])))


def take_function(source: DesignFolder, text: str, key: str) -> None:
    """Freeze the function's file and, in turn, every local module that a frozen one imports."""
    source.name(text, key)
    function = Function.locate(text, lambda name: source.path(name).is_file())
    if "." in function.file.removeprefix(function.roots[0]).removesuffix(".py"):
        raise source.error(key, f"Python cannot import {function.file}; rename it without the dot")
    # Modules that `files` names may be loaded in ways that cannot be seen here.
    listed = {name for name in source.shared if name.endswith(".py")}
    queue = [function.file, *sorted(listed)]
    queue += _files_of(source, function.roots[0], function.module.split("."))
    done: set[str] = set()
    while queue:
        if (file := queue.pop(0)) in done:
            continue
        done.add(file)
        try:
            tree = _parse(file, source.take(file, key))
        except SyntaxError as error:
            if file in listed - {function.file}:
                continue  # it may be data, such as a broken program for a model to repair
            raise InputError(f"{file}, line {error.lineno or 1}: {error.msg}") from None
        if file == function.file:
            bound = set(_module_names(tree))
            if not bound & {function.name, "*", "__getattr__"}:
                cause = f"{file} does not define {function.name!r} at its top level"
                raise source.error(key, cause + suggest(function.name, bound))
        for level, parts in _imports(tree, is_package=posixpath.basename(file) == "__init__.py"):
            beside = posixpath.normpath(posixpath.join(file, *[".."] * level))
            for root in [beside] if level else function.roots:
                queue += _files_of(source, root, parts)


def _parse(file: str, content: bytes) -> ast.Module:
    with warnings.catch_warnings(action="ignore"):
        try:
            compile(content, file, "exec", dont_inherit=True)  # finds more than parsing does
            return ast.parse(content, file)
        except (RecursionError, MemoryError):
            raise SyntaxError("it is nested too deeply for Python to compile") from None
        except ValueError as error:
            raise SyntaxError(f"{error}; save it as UTF-8") from None


def _imports(tree: ast.Module, *, is_package: bool) -> Iterator[tuple[int, list[str]]]:
    """Yield each module that may be imported, as its relative level and its dotted name."""
    for node in ast.walk(tree):
        match node:
            case ast.Import(names=names):
                yield from ((0, alias.name.split(".")) for alias in names)
            case ast.ImportFrom(module=module, names=names, level=level):
                package = module.split(".") if module else []
                yield from ((level, [*package, alias.name]) for alias in names)
            case ast.Call(
                func=ast.Name(id="import_module" | "__import__")
                | ast.Attribute(attr="import_module"),
                args=[ast.Constant(value=str(module)), *_],
            ):
                name = module.lstrip(".")
                yield len(module) - len(name), name.split(".")
            case (
                ast.Assign(targets=[ast.Name(id="__all__")], value=ast.expr() as exported)
                | ast.AnnAssign(target=ast.Name(id="__all__"), value=ast.expr() as exported)
                | ast.AugAssign(target=ast.Name(id="__all__"), value=exported)
            ) if is_package:  # `from package import *` imports the modules that are listed
                for part in ast.walk(exported):
                    if isinstance(part, ast.Constant) and isinstance(part.value, str):
                        yield 1, [part.value]


def _files_of(source: DesignFolder, root: str, parts: list[str]) -> list[str]:
    """Return the local files that importing a dotted name from `root` would run."""
    if not all(parts):
        return []
    stems = [posixpath.join(root, *parts[:depth]) for depth in range(1, len(parts) + 1)]
    names = [posixpath.normpath(stem + end) for stem in stems for end in ("/__init__.py", ".py")]
    return [name for name in names if source.path(name).is_file()]


def _module_names(tree: ast.AST) -> Iterator[str]:
    """Yield the names that a module may bind. Methods and local names are not among them."""
    yield from (n for node in ast.walk(tree) if isinstance(node, ast.Global) for n in node.names)
    nodes = [tree]
    while nodes:
        match node := nodes.pop():
            case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
                yield node.name
            case ast.Name(ctx=ast.Store()):
                yield node.id
            case ast.alias():
                yield node.asname or node.name
            case _:
                nodes += ast.iter_child_nodes(node)
