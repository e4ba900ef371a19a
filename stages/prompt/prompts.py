"""The requests of a prompt stage, made from its templates."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ledger import InputError, strictjson
from ledger.stages.inputs.images import data_url
from ledger.stages.inputs.json_text import read_json
from ledger.stages.inputs.text import errors_at
from ledger.stages.inputs.toml import Scalar
from ledger.stages.models.messages import Request
from ledger.stages.models.structured import closed_object
from ledger.stages.prompt import chats
from ledger.strictjson import Json

# Both are part of the component judge@1.
_JUDGE_SYSTEM = Path(__file__).with_name("judge.txt").read_text("utf-8").strip()
_JUDGE_SCHEMA = closed_object({"reason": {"type": "string"}, "score": {"type": "number"}})


@dataclass(frozen=True)
class PromptFiles:
    """The files from which a design makes its requests, and the columns that add to them."""

    template: str | None
    system: str | None
    schema_file: str | None
    tools: str | None
    rubric: str | None
    messages: str | None = None
    images: Sequence[str] = ()


class Prompts:
    def __init__(
        self,
        files: PromptFiles,
        read: Callable[[str], bytes],
        read_image: Callable[[str], bytes] | None = None,
    ) -> None:
        from ledger.stages.inputs.templates import Templates  # Jinja is slow to import

        self._files, self._templates = files, Templates(read)
        self._read_image = read_image or read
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

        files, turns = self._files, list[chats.Message]()
        if files.template:
            if not (prompt := render(files.template)).strip():
                raise InputError(
                    f"{files.template} makes an empty prompt for item {item!r} and {condition}"
                )
            turns.append({"role": "user", "content": prompt})
        with errors_at(f"item {item!r}"):
            if files.messages:
                turns[:0] = chats.messages_in(fields, files.messages, self._image_url)
            if turns[-1]["role"] == "assistant":  # in a published chat, that is the right answer
                raise InputError(
                    "its last message is the assistant's; add a turn with `template`, or derive a "
                    f"column without that one, as {{{{ item.{files.messages}[:-1] }}}}"
                )
            images = list(chats.images_in(fields, files.images, self._image_url))
            turns = chats.with_images(turns, images)
        turns = chats.with_system(turns, files.system and render(files.system))
        return Request(turns, tools=self._tools, schema=self._schema)

    def _image_url(self, name: str) -> str:
        return data_url(name, self._read_image(name))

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
