"""A repairing model's answer: its three forms, and reading one without guessing."""

from dataclasses import dataclass
from typing import Literal

from ledger.stages.events.records import Effect
from ledger.stages.models.messages import Reply
from ledger.stages.models.structured import WRONG_LAYOUT, closed_object, converted, json_reply
from ledger.stages.repair.gates import edits
from ledger.stages.repair.task import Candidate, Procedure, VisibleTask
from ledger.strictjson import Json

FREE = "free"
FORMS = ("patch", "full", FREE)
_LONGEST_PROGRAM = 100_000


class Answered(Effect, frozen=True):
    """What a repairing model chose. Blob: `program`, if it wrote its own."""

    TYPE = "ledger.answer"
    PROSE = ("rejected",)
    item: str
    model: str
    turn: Literal["first", "revision"]
    procedure: tuple[int, ...] | None  # empty for a program of its own
    rejected: str | None  # why the reply was unusable; with neither, it abstained


@dataclass(frozen=True)
class Answer:
    candidate: Candidate | None
    rejected: str | None = None


@dataclass(frozen=True)
class AnswerSheet:
    """How a task is put to a model. Fragments are numbered from 1, in the order shown."""

    task: VisibleTask
    form: str
    reversed: bool
    budget: int | None  # the most fields that may differ from the stale procedure

    @property
    def menus(self) -> dict[str, list[str]]:
        step = -1 if self.reversed else 1
        return {name: field.menu[::step] for name, field in self.task.menus.items()}

    @property
    def schema(self) -> dict[str, Json]:
        whole, names = {"type": "integer"}, list(self.menus)
        edit = closed_object({"field": {"type": "string", "enum": names}, "fragment": whole})
        numbers = {n: whole | {"enum": list(range(1, len(m) + 1))} for n, m in self.menus.items()}
        forms = {
            "patch": {"edits": {"type": "array", "items": edit}},
            "full": {"fields": closed_object(numbers)},
            FREE: {"program": {"type": "string"}},
        }
        return closed_object(forms[self.form] | {"abstain": {"type": "boolean"}})

    def read(self, reply: Reply) -> Answer:
        try:
            body = json_reply(reply)
            if converted(body.get("abstain", False), bool):
                return Answer(None)
            if self.form != FREE:
                return Answer(self._procedure(body))
            program = body.get("program")
            if isinstance(program, str) and program.strip() and len(program) <= _LONGEST_PROGRAM:
                return Answer(program)
            return Answer(None, WRONG_LAYOUT)
        except ValueError as error:
            return Answer(None, str(error))

    def _procedure(self, body: dict[str, Json]) -> Procedure:
        task, menus = self.task, self.menus
        chosen = task.fragments(task.stale)
        for name, number in self._numbers(body).items():
            if name not in menus or type(number) is not int or not 1 <= number <= len(menus[name]):
                raise ValueError("off the menu")
            chosen[name] = menus[name][number - 1]
        procedure = tuple(field.menu.index(chosen[name]) for name, field in task.menus.items())
        if self.budget is not None and edits(task, procedure) > self.budget:
            raise ValueError("over the edit budget")
        return procedure

    def _numbers(self, body: dict[str, Json]) -> dict[str, Json]:
        given = body.get("fields" if self.form == "full" else "edits")
        if self.form == "full" and isinstance(given, dict) and given.keys() >= self.menus.keys():
            return given
        if self.form == "patch" and isinstance(given, list):
            named = [e for e in given if isinstance(e, dict) and isinstance(e.get("field"), str)]
            numbers = {edit["field"]: edit.get("fragment") for edit in named}
            if len(numbers) == len(given):
                return numbers
        raise ValueError(WRONG_LAYOUT)
