"""What the user says about a file of results."""

from ledger.stages.inputs.rows import ReadOptions


class ImportOptions(ReadOptions):
    HOW = ", with --{}"

    levels: list[str] = []
    """FACTOR=LEVEL, for each factor that the file lacks."""
    first_repeat: int | None = None
    """The number from which the column `repeat` counts."""
    timezone: str | None = None
    """The zone of times that name none."""
    time_column: str | None = None
    """The column that says when each result was produced."""
