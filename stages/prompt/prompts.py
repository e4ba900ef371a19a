"""The requests of a prompt stage, made from its templates."""

import json
from collections.abc import Callable
from importlib.resources import files

from ledger import InputError, strictjson
from ledger.stages.inputs.json_text import read_json
from ledger.stages.inputs.templates import Templates
from ledger.stages.inputs.toml import Scalar
from ledger.stages.models.messages import Request
from ledger.stages.models.structured import closed_object
from ledger.strictjson import Json

# Both are part of the component judge@1.
_JUDGE_SYSTEM = files("ledger.stages.prompt").joinpath("judge.txt").read_text("utf-8").strip()
_JUDGE_SCHEMA = closed_object({"reason": {"type": "string"}, "score": {"type": "number"}})


class Prompts:
    def __init__(
        self,
        read: Callable[[str], bytes],
        template: str,
        system: str | None,
        schema_file: str | None,
        tools: str | None,
        rubric: str | None,
    ) -> None:
        self._template, self._system, self._rubric = template, system, rubric
        self._templates = Templates(read)
        self._schema = _json(schema_file, read) if schema_file else None
        self._tools = _json(tools, read) if tools else []
        if schema_file and not isinstance(self._schema, dict):
            raise InputError(f"{schema_file}: expected a JSON Schema, which is an object")
        if not (isinstance(self._tools, list) and all(isinstance(t, dict) for t in self._tools)):
            raise InputError(f"{tools}: expected a list of tools, each an object")

    def question(self, item: str, fields: dict[str, Json], condition: dict[str, Scalar]) -> Request:
        def render(name: str) -> str:
            return self._templates.render(name, f"item {item!r}", item=fields, condition=condition)

        template, system = self._template, self._system
        if not (prompt := render(template)).strip():
            raise InputError(f"{template} makes an empty prompt for item {item!r} and {condition}")
        return Request.asking(
            prompt, system and render(system), tools=self._tools, schema=self._schema
        )

    def grading(self, item: str, fields: dict[str, Json], reply: str) -> Request:
        assert self._rubric
        rubric = self._templates.render(self._rubric, f"item {item!r}", item=fields, reply=reply)
        # As a JSON string, so that nothing in the reply can pass for the end of it.
        quoted = json.dumps(reply, ensure_ascii=False)
        prompt = f"Rubric:\n{rubric}\n\nThe reply, as a JSON string:\n{quoted}"
        return Request.asking(prompt, _JUDGE_SYSTEM, schema=_JUDGE_SCHEMA)


def _json(name: str, read: Callable[[str], bytes]) -> Json:
    return strictjson.plain(read_json(name, read(name)), name)
