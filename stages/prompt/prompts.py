"""The requests of a prompt stage, made from its templates."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from ledger import InputError, strictjson
from ledger.stages.inputs.json_text import read_json
from ledger.stages.inputs.toml import Scalar
from ledger.stages.models.messages import Request
from ledger.stages.models.structured import closed_object
from ledger.strictjson import Json

# Both are part of the component judge@1.
_JUDGE_SYSTEM = Path(__file__).with_name("judge.txt").read_text("utf-8").strip()
_JUDGE_SCHEMA = closed_object({"reason": {"type": "string"}, "score": {"type": "number"}})


@dataclass(frozen=True)
class PromptFiles:
    """The files from which a design makes its requests."""

    template: str
    system: str | None
    schema_file: str | None
    tools: str | None
    rubric: str | None


class Prompts:
    def __init__(self, files: PromptFiles, read: Callable[[str], bytes]) -> None:
        from ledger.stages.inputs.templates import Templates  # Jinja is slow to import

        self._files, self._templates = files, Templates(read)
        schema_file, tools = files.schema_file, files.tools
        self._schema = _json(schema_file, read) if schema_file else None
        self._tools = _json(tools, read) if tools else []
        if schema_file and not isinstance(self._schema, dict):
            raise InputError(f"{schema_file}: expected a JSON Schema, which is an object")
        if not (isinstance(self._tools, list) and all(isinstance(t, dict) for t in self._tools)):
            raise InputError(f"{tools}: expected a list of tools, each an object")

    def question(self, item: str, fields: dict[str, Json], condition: dict[str, Scalar]) -> Request:
        def render(name: str) -> str:
            return self._templates.render(name, f"item {item!r}", item=fields, condition=condition)

        template, system = self._files.template, self._files.system
        if not (prompt := render(template)).strip():
            raise InputError(f"{template} makes an empty prompt for item {item!r} and {condition}")
        system = system and render(system)
        return Request.asking(prompt, system, tools=self._tools, schema=self._schema)

    def grading(self, item: str, fields: dict[str, Json], reply: str) -> Request:
        name = self._files.rubric
        assert name
        rubric = self._templates.render(name, f"item {item!r}", item=fields, reply=reply)
        # As a JSON string, so that nothing in the reply can pass for the end of it.
        quoted = json.dumps(reply, ensure_ascii=False)
        prompt = f"Rubric:\n{rubric}\n\nThe reply, as a JSON string:\n{quoted}"
        return Request.asking(prompt, _JUDGE_SYSTEM, schema=_JUDGE_SCHEMA)


def _json(name: str, read: Callable[[str], bytes]) -> Json:
    return strictjson.plain(read_json(name, read(name)), name)
