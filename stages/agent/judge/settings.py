"""A design's `[protocol.judge]` table."""

from typing import Annotated

from pydantic import Field

from ledger.stages.inputs.toml import Text, TomlTable


class JudgeSettings(TomlTable):
    NAME = "protocol.agent.judge"

    model: Text
    """The model that judges F06, F07 and F10: the name of a `[models.NAME]` table."""
    rubric: Text | None = None
    """A text file that defines those three failure modes, frozen with the design. By default the
    built-in rubric, which is part of the component `agent-judge`."""
    replicates: Annotated[int, Field(ge=1)] = 1
    """How many times each run is judged. The majority decides, and a tie is not assessable."""
    context: Annotated[int, Field(ge=12_000)] = 100_000
    """The most characters in one request. A longer run is judged in overlapping parts."""
