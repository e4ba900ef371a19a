"""The `[protocol]` table with `kind = "prompt"`, and the requests that it makes."""

import re
from collections.abc import Collection, Sequence
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from ledger import limits
from ledger.stages.components import Versions
from ledger.stages.design.items import Item, Items, texts_of
from ledger.stages.design.metrics import Declared, proportions
from ledger.stages.design.protocol import Factors, Protocol, crossed
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.rows import cell_named
from ledger.stages.inputs.text import choices, errors_at
from ledger.stages.inputs.toml import Seconds, Text, text_of
from ledger.stages.prompt.item_images import ItemImages
from ledger.stages.prompt.prompts import PromptFiles, Prompts
from ledger.stages.prompt.scorers import CODE, MATH, SCORERS, Leniency
from ledger.stages.python.code import function_name, take_function
from ledger.strictjson import Json

JUDGE = "judge"
OWN_SCORER = "own-scorer"  # the component that decides what the user's function is given
ENTRY_POINT = "entry_point"  # the column, if there is one, that names the function under test
MATCHED = (*SCORERS, MATH, CODE)  # the scorers that take a target
# The newest version of each scorer that is not in SCORERS.
OTHER_SCORERS = {JUDGE: 2, OWN_SCORER: 2, MATH: 1, CODE: 1}
FINISH_METRICS = ("empty", "refused", "truncated")
USAGE_METRICS = ("input_tokens", "output_tokens", "seconds")


def _scorer(name: str) -> str:
    if ".py" in name:
        return function_name(name)
    if name.partition("@")[0] not in (*MATCHED, JUDGE):
        raise ValueError(f"no scorer {name!r}{choices(name, [*MATCHED, JUDGE, 'FILE.py:NAME'])}")
    return name


def _pattern(text: str) -> str:
    try:
        re.compile(text)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from None
    return text


def _require_called(tests: str) -> None:
    """Refuse tests that would pass any reply, because nothing names the function to check."""
    if re.search(r"(?m)^def check\(", tests) and len(re.findall(r"\bcheck\(", tests)) == 1:
        raise ValueError(f"its tests never call check(); give `stub`, or a column {ENTRY_POINT}")


class PromptProtocol(Protocol):
    NAME = "protocol.prompt"
    CALLS_MODELS = "always"

    kind: Literal["prompt"]
    template: Text | None = None
    """A Jinja file that makes the prompt from `item` and `condition`. With `messages` it may be
    left out, or add a last turn."""
    messages: Text | None = None
    """The item's column with a list of chat messages, each with a `role` and its `content`."""
    images: Text | list[Text] = []
    """The item's column, or columns, with images: paths from the design, or embedded in Parquet.
    They are frozen, and sent before the text of the user's last turn."""
    system: Text | None = None
    """A Jinja file that makes the system prompt from `item` and `condition`."""
    schema_file: Text | None = Field(default=None, alias="schema")
    """A JSON Schema file that the reply must follow."""
    tools: Text | None = None
    """A JSON file that lists tools. A reply that calls some is scored as the JSON of its calls."""
    scorer: Annotated[str, AfterValidator(_scorer)] = "exact"
    """exact, contains, regex, numeric, choice, math, code, judge, or FILE:NAME of your own
    `def score(reply, item, condition, trial)`. A built-in one may name its version: numeric@1."""
    target: Text = "target"
    """The item's column with the right answer, or a JSON list of right answers. For code: the
    column with the tests, or a JSON list of them."""
    extract: Annotated[str, AfterValidator(_pattern)] | None = None
    """A regular expression. Its last match, or that match's first group, is the answer."""
    ignore_case: bool = False
    """For exact, contains and regex: whether to ignore the case of letters."""
    tolerance: Annotated[float, Field(ge=0)] = 0
    """For numeric: the largest absolute difference that is still right."""
    stub: Text | None = None
    """For code: the item's column with the start of the program, which a reply may continue."""
    time_limit: Seconds = 10
    """For math and code: the seconds that scoring one reply may take. A slower one scores 0."""
    judge: Text | None = None
    """For judge: the model that grades, as the name of a `[models.NAME]` table."""
    rubric: Text | None = None
    """For judge: a Jinja file, with `item`. The judge is never told the condition."""
    timeout: Seconds = 600
    """Seconds that your own scorer may take."""

    @model_validator(mode="after")
    def _is_coherent(self) -> Self:
        if not (self.template or self.messages):
            raise ValueError("the key 'template' is required, unless `messages` names a column")
        if not (self.scorer_name == JUDGE) == (self.judge is not None) == (self.rubric is not None):
            raise ValueError('scorer = "judge", judge and rubric go together')
        applies = {
            "tolerance": ["numeric"],
            "ignore_case": ["exact", "contains", "regex"],
            "extract": list(MATCHED),
            "stub": [CODE],
            "time_limit": [MATH, CODE],
        }
        for key in self.model_fields_set & applies.keys():
            if self.scorer_name not in applies[key]:
                raise ValueError(f"{key} does not apply to the scorer {self.scorer_name!r}")
        return self

    @property
    def own_scorer(self) -> bool:
        return ".py:" in self.scorer

    @property
    def scorer_name(self) -> str:
        """The scorer, without its version."""
        return self.scorer if self.own_scorer else self.scorer.partition("@")[0]

    @property
    def scorer_component(self) -> str:
        return OWN_SCORER if self.own_scorer else self.scorer_name

    @property
    def runs_a_program(self) -> bool:
        return self.scorer_name in (MATH, CODE)

    def drops_reasoning(self, versions: Versions) -> bool:
        return self.runs_a_program or versions.get(self.scorer_component, 1) > 1

    def settings(self, *, without: Collection[str] = ()) -> dict[str, Json]:
        unpinned = self.model_copy(update={"scorer": self.scorer_name})
        return Protocol.settings(unpinned, without=without)

    def components(self) -> dict[str, int]:
        name = self.scorer_component
        scorer = {name: OTHER_SCORERS[name]} if name in OTHER_SCORERS else SCORERS.newest([name])
        return super().components() | scorer

    def pinned_components(self) -> list[str]:
        return [self.scorer] if self.scorer != self.scorer_name else []

    @property
    def prompt_files(self) -> PromptFiles:
        files = self.template, self.system, self.schema_file, self.tools, self.rubric
        return PromptFiles(*files, self.messages, texts_of(self.images))

    @property
    def leniency(self) -> Leniency:
        return Leniency(self.ignore_case, self.tolerance)

    def metrics(self, factors: Factors) -> Sequence[str] | None:
        if self.own_scorer:
            return None
        answered = ["answered"] if self.scorer_name in MATCHED else []
        timed = ["timed_out"] if self.runs_a_program else []
        return ("score", *answered, *timed, *FINISH_METRICS, *USAGE_METRICS)

    def declared_metrics(self, factors: Factors) -> Declared:
        return proportions(*(m for m in self.metrics(factors) or () if m not in USAGE_METRICS))

    def helpers(self) -> Sequence[str]:
        return [self.judge] if self.judge else []

    def caveats(self) -> Sequence[str]:
        return [f"Scores are the judgement of a model, {self.judge}."] if self.judge else []

    def targets(self, fields: dict[str, Json], versions: Versions) -> list[str]:
        """Return an item's right answers. Raises ValueError unless the scorer can use them."""
        if (column := cell_named(fields, self.target)) is None:
            raise ValueError(f"it has no column {self.target!r}{choices(self.target, fields)}")
        targets = texts_of(fields[column])
        if not targets or not all(targets):
            raise ValueError(f"its {column} is empty")
        for target in targets if self.scorer_name in SCORERS else ():
            try:
                SCORERS.at(self.scorer_name, versions)("", target, self.leniency)
            except ValueError as error:
                raise ValueError(f"its {column} is {target!r:.200}, and {error}") from None
        return targets

    def code_context(self, fields: dict[str, Json]) -> tuple[str, str]:
        """Return an item's stub and entry point. Raises ValueError if it lacks its stub."""
        stub, entry = (cell_named(fields, name) for name in (self.stub or "", ENTRY_POINT))
        if self.stub and not (stub and isinstance(fields[stub], str)):
            raise ValueError(
                f"it has no text in a column {self.stub!r}{choices(self.stub, fields)}"
            )
        return fields[stub] if self.stub and stub else "", text_of(fields[entry]) if entry else ""

    def gather(self, source: DesignFolder, items: Items, factors: Factors) -> list[Item]:
        """Also render every prompt once, which finds the templates that others include."""
        found = super().gather(source, items, factors)
        limits.TRIALS.require(len(found) * len(crossed(factors)), "there are {} prompts to make")
        if self.own_scorer:
            take_function(source, self.scorer, "protocol.scorer")
        keys = {str(value): f"protocol.{key}" for key, value in self.settings().items()}
        images = ItemImages(source, texts_of(self.images), found)
        prompts = Prompts(
            self.prompt_files,
            lambda name: source.take(name, keys.get(name, "an include")),
            images.take,
        )
        for item in found:
            for condition in crossed(factors):
                prompts.question(item.id, item.fields, condition)
            images.assign_to(item)
            if self.rubric:
                prompts.grading(item.id, item.fields, "")
            if self.scorer_name in MATCHED:
                with errors_at(f"{items.file}, item {item.id!r}", ValueError):
                    targets = self.targets(item.fields, source.versions)
                    if self.scorer_name == CODE and not any(self.code_context(item.fields)):
                        _require_called("\n".join(targets))
        return images.with_own_files(found)
