"""TOML files checked against a schema, with errors that name the file, the key and the cause."""

import re
import tomllib
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator
from pydantic_core import ErrorDetails

from ledger import InputError, strictjson
from ledger.stages.inputs.text import choices, decode
from ledger.strictjson import Json

Text = Annotated[str, Field(min_length=1)]
Scalar = str | bool | int | float


class TomlTable(BaseModel):
    """A TOML table. Unknown keys are errors, and no value is coerced to another type."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data if isinstance(data, dict) else ():
            if key not in known:
                raise ValueError(f"unknown key {key!r}{choices(key, known)}")
        return data

    def settings(self, *, without: set[str] | None = None) -> dict[str, Json]:
        """The values that differ from the defaults.

        Identities are hashed from these, so a later release can add a key without changing them.
        """
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True, exclude=without)


T = TypeVar("T", bound=TomlTable)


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
    try:
        return kind.model_validate(data)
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
        case "union_tag_not_found":
            return f"the key {context['discriminator']} is required"
        case "union_tag_invalid":
            known = re.findall(r"'([^']+)'", context["expected_tags"])
            return f"unknown kind {context['tag']!r}{choices(context['tag'], known)}"
        case "model_type" | "dict_type" | "model_attributes_type":
            return f"expected a table, found {found!r:.80}"
        case "string_too_short" | "too_short":
            return "it must not be empty" if not found else detail["msg"].lower()
    expected = re.sub(r"^(Input|String) should (be )?(a valid )?", "", detail["msg"])
    verb = "it must" if expected.startswith(("match", "have")) else "expected"
    return f"{verb} {expected}, found {found!r:.80}"
