"""The `[protocol]` table with `kind = "external"`."""

from collections.abc import Sequence
from typing import Literal

from ledger.stages.design.protocol import Factors, Protocol
from ledger.stages.inputs.toml import Text


class ExternalProtocol(Protocol):
    NAME = "protocol.external"
    EVIDENCE = "imported"

    kind: Literal["external"]
    columns: list[Text] | None = None
    """The metric columns to import. By default those of the hypotheses, and all other numbers."""

    def metrics(self, factors: Factors) -> Sequence[str] | None:
        return self.columns

    def caveats(self) -> Sequence[str]:
        return [
            "Imported: another harness produced these results, so the order of plan and data is "
            "not established."
        ]
