"""Prompts from Jinja templates: sandboxed, with undefined names as errors and no randomness.

A template is a program, so it runs in a subprocess that a limit can end.
"""

import posixpath
import traceback
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import jinja2
from jinja2 import nodes
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ledger import InputError, LedgerError, limits
from ledger.bounded import BoundedProcess
from ledger.stages.inputs.rows import cell_named
from ledger.stages.inputs.text import choices, decode
from ledger.strictjson import Json

_Sources = tuple[tuple[str, str], ...]  # names and texts

_PROCESS = BoundedProcess(limits.TEMPLATE_SECONDS, free=0.01)
_SHORT = 20_000  # characters
_SUBSTITUTING = (
    *(nodes.Output, nodes.TemplateData, nodes.Const, nodes.Name, nodes.Getattr, nodes.Getitem),
    *(nodes.If, nodes.CondExpr, nodes.Compare, nodes.Operand, nodes.And, nodes.Or, nodes.Not),
)


class _Environment(ImmutableSandboxedEnvironment):
    def getattr(self, obj: Any, attribute: str) -> Any:
        """A column wins over a method, so that `item.values` can be the user's own."""
        if isinstance(obj, dict) and (cell_named(obj, attribute) or not hasattr(obj, attribute)):
            return self.getitem(obj, attribute)
        return super().getattr(obj, attribute)

    def getitem(self, obj: Any, argument: Any) -> Any:
        if not (isinstance(obj, dict) and isinstance(argument, str)):
            return super().getitem(obj, argument)
        if (column := cell_named(obj, argument)) is not None:
            return obj[column]
        return self.undefined(f"there is no {argument!r}{choices(argument, obj)}")

    def join_path(self, template: str, parent: str) -> str:
        return posixpath.normpath(posixpath.join(posixpath.dirname(parent), template))


def _printed(value: Any) -> Any:
    if value is None:
        raise jinja2.TemplateRuntimeError("it would print a null as 'None'; write `… or ''`")
    # Python prints these with their address in memory, so no two runs would make the same prompt.
    if isinstance(value, Iterator):
        raise jinja2.TemplateRuntimeError("it would print an unfinished sequence; add `| join`")
    if callable(value) and not isinstance(value, jinja2.Undefined):
        raise jinja2.TemplateRuntimeError("it would print a method; is a column missing?")
    return value


class Templates:
    """Renders templates within the limits on their time, memory and length."""

    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._read = read
        self._sources: dict[str, _Sources] = {}  # of each template, and of those that it includes

    def render(self, name: str, about: str, **values: Json) -> str:
        what, most = f"{name}, for {about}", limits.TEMPLATE_CHARACTERS.value
        sources = self._sources.get(name) or (self._source(name),)
        while True:
            self._sources[name] = sources
            arguments = sources, name, about, values, most
            try:
                if _only_substitutes(sources[0][1]):
                    return _render(*arguments)
                return _PROCESS.call(f"{what}: rendering", _render, *arguments)
            except _UnreadTemplateError as needed:
                sources = *sources, self._source(needed.args[0])

    def _source(self, name: str) -> tuple[str, str]:
        return name, decode(name, self._read(name))


class _UnreadTemplateError(Exception):
    """A template includes this one, which only the calling process can read."""


@lru_cache(maxsize=64)
def _only_substitutes(source: str) -> bool:
    """Return whether a template is short and has no loop, call, filter or arithmetic.

    Such a one cannot run away, so it needs no subprocess.
    """
    if len(source) > _SHORT:
        return False
    try:
        tree = _Environment().parse(source)
    except (jinja2.TemplateSyntaxError, RecursionError, ValueError):
        return False
    return all(isinstance(node, _SUBSTITUTING) for node in tree.find_all(nodes.Node))


@lru_cache(maxsize=64)
def _environment(sources: _Sources) -> _Environment:
    texts = dict(sources)

    def load(name: str) -> tuple[str, str, None]:
        if name not in texts:
            raise _UnreadTemplateError(name)
        return texts[name], name, None

    environment = _Environment(
        loader=jinja2.FunctionLoader(load), undefined=jinja2.StrictUndefined, finalize=_printed
    )
    del environment.filters["random"], environment.globals["lipsum"]
    return environment


def _render(sources: _Sources, name: str, about: str, values: dict[str, Json], most: int) -> str:
    parts, length = [], 0
    try:
        for part in _environment(sources).get_template(name).generate(values):
            parts.append(part)
            if (length := length + len(part)) > most:
                found = f"{name}, for {about}: it makes more than {most:,} characters"
                raise limits.TEMPLATE_CHARACTERS.refusal(found)
        return "".join(parts)
    except (LedgerError, MemoryError, _UnreadTemplateError):
        raise
    except jinja2.TemplateSyntaxError as error:
        raise InputError(f"{error.name}, line {error.lineno}: {error.message}") from None
    except Exception as error:  # a template can raise whatever an expression can
        frames, known = traceback.extract_tb(error.__traceback__), dict(sources)
        own = [f"{f.filename}, line {f.lineno}" for f in frames if f.filename in known]
        raise InputError(f"{(own or [name])[-1]}, for {about}: {error}") from None
