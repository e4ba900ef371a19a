"""Writes the reference pages from the commands and the design schema. Run it with `make docs`."""

import ast
import inspect
import json
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, get_args

import typer
from pydantic.fields import FieldInfo

from ledger.api.cli import app
from ledger.stages import registry
from ledger.stages.agent.task import AgentTask
from ledger.stages.design.protocol import Protocol
from ledger.stages.design.schema import Design
from ledger.stages.inputs.toml import TomlTable, tables_in
from ledger.stages.repair.task import RepairTask

NOTICE = "<!-- Written by docs/generate.py. Change the source, then run `make docs`. -->"


def pages() -> dict[str, str]:
    root = typer.main.get_command(app)
    commands = ["# Commands", NOTICE, *_command("ledger", root)]
    design = [
        "# Design and task files",
        NOTICE,
        "All are TOML. Paths are relative to the design, and an unknown key is an error.",
        *_table("A design", "", Design),
        *_table("A task of the repair protocol", "", RepairTask),
        *_table("A task of the agent protocol", "", AgentTask),
    ]
    return {
        "reference/commands.md": "\n\n".join(commands) + "\n",
        "reference/design.md": "\n\n".join(design) + "\n",
    }


def _command(name: str, command: Any) -> Iterator[str]:
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    yield f"## `{' '.join([name, *(p.metavar for p in arguments)])}`"
    yield _with_example(*inspect.cleandoc(command.help).split("Example: "))
    rows = [
        [" ".join(filter(None, [None if p in arguments else ", ".join(p.opts), p.metavar])), p.help]
        for p in command.params
    ]
    if rows:
        yield _rows(["Takes", "Meaning"], [[f"`{usage}`", meaning] for usage, meaning in rows])
    for part, inner in getattr(command, "commands", {}).items():
        yield from _command(f"{name} {part}", inner)


def _with_example(text: str, *examples: str) -> str:
    return text + "\n\n".join(f"```sh\n{' '.join(example.split())}\n```" for example in examples)


def _table(title: str, path: str, table: type[TomlTable]) -> Iterator[str]:
    table.model_rebuild()
    fields = {field.alias or name: field for name, field in table.model_fields.items()}
    meanings = _meanings(table)
    rows = [
        [f"`{field.alias or name}`", _default(field), meanings[name]]
        for name, field in table.model_fields.items()
        if meanings.get(name)
    ]
    yield f"{'###' if path else '##'} {title}"
    if rows:
        yield _rows(["Key", "Default", "Meaning"], rows)
    for key, field in fields.items():
        inner, shape = f"{path}.{key}".lstrip("."), getattr(field.annotation, "__origin__", None)
        header = {list: f"[[{inner}]]", dict: f"[{inner}.NAME]"}.get(shape, f"[{inner}]")
        for nested in _protocols() if key == "protocol" else tables_in(field.annotation):
            kinds = get_args(nested.model_fields["kind"].annotation) if key == "protocol" else ()
            suffix = "".join(f' with `kind = "{kind}"`' for kind in kinds)
            yield from _table(f"`{header}`{suffix}", inner, nested)


def _meanings(table: type[TomlTable]) -> dict[str, str]:
    """The docstrings under its fields. pydantic would parse them at every start of the tool."""
    found = {}
    for base in (base for base in reversed(table.__mro__) if issubclass(base, TomlTable)):
        (definition,) = ast.parse(inspect.getsource(base)).body
        for field, after in pairwise([*definition.body, None]):
            if isinstance(field, ast.AnnAssign):
                documented = isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
                found[field.target.id] = after.value.value if documented else ""
    return found


def _protocols() -> list[type[Protocol]]:
    return [registry.implementation(kind, Protocol) for kind in registry.PROTOCOLS]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    plain = isinstance(field.default, str | int | float) and field.default != ""
    return f"`{json.dumps(field.default)}`" if plain else ""


def _rows(columns: list[str], rows: list[list[str]]) -> str:
    lines = [columns, ["---"] * len(columns), *rows]
    cells = ([" ".join(cell.replace("|", "\\|").split()) for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


if __name__ == "__main__":
    for name, text in pages().items():
        (Path(__file__).parent / name).write_text(text, "utf-8")
