"""What every protocol tells the freeze. `stages.design` lists the protocols."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from ledger.stages.design.items import Item, Items, read_items
from ledger.stages.inputs.folder import DesignFolder
from ledger.stages.inputs.toml import Scalar, TomlTable

Seconds = Annotated[float, Field(gt=0, le=30 * 86400)]
Factors = Mapping[str, Sequence[Scalar]]


def crossed(factors: Factors) -> list[dict[str, Scalar]]:
    return [dict(zip(factors, levels, strict=True)) for levels in product(*factors.values())]


class Protocol(TomlTable):
    """The `[protocol]` table: a kind of trial."""

    EVIDENCE: ClassVar[Literal["recorded", "imported"]] = "recorded"
    CALLS_MODELS: ClassVar[Literal["never", "optionally", "always"]] = "never"
    SCRIPTED: ClassVar[Sequence[str]] = ()  # levels of the factor `model` that need no model

    kind: str

    @property
    def method(self) -> int:
        """Part of each trial's identity. Raise it when a design would give other results, and keep
        the old behaviour for the stages that were frozen with it."""
        return 1

    def gather(self, source: DesignFolder, items: Items, factors: Factors) -> list[Item]:
        """Take the files that trials depend on, check what can be checked, and give the items."""
        return read_items(items, source)

    def metrics(self, factors: Factors) -> Sequence[str] | None:
        """The metrics that trials end in, or None where the user's code decides."""
        return None

    def earlier_stages(self) -> Sequence[str]:
        """Those whose results it reads, which the design must build on."""
        return []

    def helpers(self) -> Sequence[str]:
        """The models that it calls for its own ends, and that are no subjects of the study."""
        return []

    def caveats(self) -> Sequence[str]:
        """What a reader must know about any of its results."""
        return []
