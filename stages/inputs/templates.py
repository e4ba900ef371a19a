"""Prompts from Jinja templates: sandboxed, with undefined names as errors and no randomness."""

import posixpath
import traceback
from collections.abc import Callable, Iterator
from typing import Any

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from ledger import InputError, LedgerError
from ledger.stages.inputs.rows import cell_named
from ledger.stages.inputs.text import choices, decode
from ledger.strictjson import Json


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
    def __init__(self, read: Callable[[str], bytes]) -> None:
        self._loaded: set[str] = set()

        def load(name: str) -> tuple[str, str, None]:
            self._loaded.add(name)
            return decode(name, read(name)), name, None

        self._environment = _Environment(
            loader=jinja2.FunctionLoader(load), undefined=jinja2.StrictUndefined, finalize=_printed
        )
        del self._environment.filters["random"], self._environment.globals["lipsum"]

    def render(self, name: str, about: str, **values: Json) -> str:
        try:
            return self._environment.get_template(name).render(values)
        except LedgerError:
            raise
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{error.name}, line {error.lineno}: {error.message}") from None
        except Exception as error:  # a template can raise whatever an expression can
            frames = traceback.extract_tb(error.__traceback__)
            own = [f"{f.filename}, line {f.lineno}" for f in frames if f.filename in self._loaded]
            raise InputError(f"{(own or [name])[-1]}, for {about}: {error}") from None
