"""The options of an import."""

from ledger.stages.inputs.rows import ReadOptions, fold


class ImportOptions(ReadOptions):
    """What the user and the design say about a file of results."""

    HOW = ", with --{}"
    KEEP = ""

    levels: list[str] = []
    """FACTOR=LEVEL, for each factor that the file lacks."""
    first_repeat: int | None = None
    """The number from which the column `repeat` counts."""
    timezone: str | None = None
    """The zone of times that name none."""
    time_column: str | None = None
    """The column that says when each result was produced."""
    metrics: list[str] = []
    """The columns that the design needs as numbers."""

    def is_metric(self, column: str) -> bool:
        return fold(column) in map(fold, self.metrics)
