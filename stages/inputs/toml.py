"""TOML files checked against a schema, with errors that name the file, the key and the cause."""

import re
import tomllib
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, TypeVar, get_args, get_origin

import msgspec
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from ledger import InputError, LimitError, strictjson
from ledger.errors import NewerError
from ledger.stages.inputs.text import choices, decode
from ledger.strictjson import Json

Text = Annotated[str, Field(min_length=1)]
Scalar = str | bool | int | float
Seconds = Annotated[float, Field(gt=0, le=30 * 86400)]
Defaults = Mapping[str, Mapping[str, Json]]  # by the table's NAME, and then by key

# The default that each key had when it was introduced, which means "as before this key existed".
# Entries are only ever added. They stand for the defaults that a freeze does not state, and
# identities are hashed from the values that differ from them, so a default in the code may change.
ORIGINAL_DEFAULTS: Defaults = msgspec.json.decode(
    Path(__file__).with_name("original_defaults.json").read_bytes()
)


class TomlTable(BaseModel):
    """A TOML table. Unknown keys are errors, and no value is coerced to another type."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    NAME: ClassVar[str] = ""  # under which a freeze stores this table's defaults

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = cls.field_names()
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}{choices(key, known)}")
        return data

    @classmethod
    def field_names(cls) -> dict[str, str]:
        """Return the attribute that holds each key."""
        return {field.alias or name: name for name, field in cls.model_fields.items()}

    @classmethod
    def subclass_for(cls, data: Json) -> type[Self]:
        """Return the class that reads `data`, for a table whose keys depend on its kind."""
        return cls

    @classmethod
    def defaults(cls) -> dict[str, dict[str, Json]]:
        """Return today's defaults of this table and of the tables inside it."""
        found: dict[str, dict[str, Json]] = {}
        for name, field in cls.model_fields.items():
            for inner in tables_in(field.annotation):
                found |= inner.defaults()
            if not field.is_required():
                default = field.get_default(call_default_factory=True)
                own = found.setdefault(cls.NAME, {})
                own[field.alias or name] = {} if isinstance(default, TomlTable) else default
        return found

    def settings(self, *, without: Collection[str] = ()) -> dict[str, Json]:
        """Return the values that differ from the original defaults. Identities hash these."""
        original = ORIGINAL_DEFAULTS.get(self.NAME, {})
        values = {
            key: msgspec.to_builtins(getattr(self, name), enc_hook=TomlTable.settings)
            for key, name in self.field_names().items()
            if key not in without
        }
        return {k: v for k, v in values.items() if k not in original or v != original[k]}


T = TypeVar("T", bound=TomlTable)


def tables_in(annotation: Any) -> list[type[TomlTable]]:
    if get_origin(annotation) is None and isinstance(annotation, type):
        return [annotation] if issubclass(annotation, TomlTable) else []
    return [table for argument in get_args(annotation) for table in tables_in(argument)]


def restore(kind: type[T], data: Json, defaults: Defaults) -> T:
    """Read a table back from a log, with the `defaults` that were frozen with it.

    Only the values' types are checked. No validator runs and none of today's defaults applies, so
    neither can change what an old log means. Raises ValueError or msgspec.ValidationError for
    the wrong shape, and NewerError for a key that this release does not know.
    """
    if not isinstance(data, dict):
        raise ValueError(f"expected a table, found {data!r:.80}")
    kind = kind.subclass_for(data)
    names, values = kind.field_names(), {}
    for key in data.keys() - names.keys():
        raise NewerError(f"this release does not know the key {key!r:.80}; upgrade prereg-ledger")
    given = {**ORIGINAL_DEFAULTS.get(kind.NAME, {}), **defaults.get(kind.NAME, {}), **data}
    for key, name in names.items():
        if key not in given:
            raise ValueError(f"the key {key!r} is missing")
        values[name] = msgspec.convert(
            given[key],
            kind.model_fields[name].annotation,
            dec_hook=lambda inner, part: restore(inner, part, defaults),
        )
    return kind.model_construct({names[key] for key in data}, **values)


def read_toml(name: str, content: bytes) -> dict[str, Json]:
    text = decode(name, content)
    try:
        data: dict[str, Json] = tomllib.loads(text)
        return {key: strictjson.plain(value, key) for key, value in data.items()}
    except tomllib.TOMLDecodeError as error:
        at = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(at[1]) - 1] if at else ""
        hint = "; use straight quotes" if re.search("[\u2018\u2019\u201c\u201d]", line) else ""
        hint += "; replace the no-break space with a plain one" * ("\u00a0" in line)
        shown = f"\n    {line.strip()[:200]}" if line.strip() else ""
        raise InputError(f"{name} is not valid TOML: {error}{hint}{shown}") from None
    except (InputError, RecursionError, ValueError) as error:
        raise InputError(f"{name}: {error}") from None


def validate(kind: type[T], name: str, data: Json) -> T:
    """Read a user's table under today's rules. Raises InputError, with each key at fault."""
    try:
        return kind.model_validate(data)
    except LimitError as error:
        raise LimitError(f"{name}: {error}") from None
    except ValidationError as error:
        causes: dict[str, str] = {}
        # Each member of a union complains. The deepest complaint is about the one that was meant.
        for detail in sorted(error.errors(), key=lambda detail: detail["type"].endswith("_type")):
            place = _place(detail, data)
            if not any(known.startswith(place) for known in causes):
                causes[place] = _cause(detail)
        lines = [": ".join(filter(None, (name, place, cause))) for place, cause in causes.items()]
        raise InputError("\n".join(lines)) from None


def text_of(value: Json) -> str:
    """A scalar's one spelling, so that `tier = 1` in a design matches "1" in a CSV file."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None:
        return ""
    return value.strip() if isinstance(value, str) else strictjson.encode(value).decode()


def _place(detail: ErrorDetails, data: Json) -> str:
    """The key's path, without the names of union members that pydantic mixes into it."""
    place, path = "", detail["loc"]
    for depth, part in enumerate(path, 1):
        if isinstance(part, int) and isinstance(data, list):
            place, data = f"{place}[{part + 1}]", data[part]
        elif isinstance(data, dict) and part in data:
            place, data = f"{place}.{part}", data[part]
        elif detail["type"] == "missing" and depth == len(path):
            place = f"{place}.{part}"
    return place.lstrip(".")


def _cause(detail: ErrorDetails) -> str:
    context, found = detail.get("ctx", {}), detail["input"]
    match detail["type"]:
        case "value_error":
            return str(context["error"])
        case "missing":
            return "this key is required"
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"expected a table, found {found!r:.80}"
        case "string_too_short" | "too_short":
            return "it must not be empty" if not found else detail["msg"].lower()
    expected = re.sub(r"^(Input|String) should (be )?(a valid )?", "", detail["msg"])
    verb = "it must" if expected.startswith(("match", "have")) else "expected"
    return f"{verb} {expected}, found {found!r:.80}"
