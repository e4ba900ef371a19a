"""Finding the header of a table that may have a title above it, or further headers below it."""

import re
from collections.abc import Mapping, Sequence
from statistics import median_low

from ledger import InputError
from ledger.stages.inputs.rows import Layout, Row, Rows, fold
from ledger.stages.inputs.text import choices

TITLE_ROWS = 50  # how far down the header may stand

TopRows = Mapping[int, Sequence[str]]  # the first rows that are not empty, by their line from 0

_IMPORT_ID = re.compile(r"""\{\s*["']ImportId["']\s*:""")
# The labels that Qualtrics writes below the names of its own columns.
_QUALTRICS_LABELS = {
    "StartDate": "Start Date",
    "EndDate": "End Date",
    "Status": "Response Type",
    "RecordedDate": "Recorded Date",
    "ResponseId": "Response ID",
}
_SURVEYMONKEY_COLUMNS = {"respondent_id", "collector_id"}


def find_header(
    name: str, tops: Mapping[str, TopRows], blank: Mapping[str, Sequence[int]], layout: Layout
) -> tuple[int, str]:
    """Return the header's line, and the delimiter that shows it.

    `tops` and `blank` give the first rows and the empty lines, as each delimiter would read them.
    """
    if not any(tops.values()):
        raise InputError(f"{name} is empty")
    if layout.columns:
        return _first_row(tops, len(layout.columns))
    try:
        return _row_with_key(name, tops, blank, layout.key)
    except InputError:
        if layout.needs_key:
            raise
    return _first_full_row(tops, blank)


def _row_with_key(
    name: str, tops: Mapping[str, TopRows], blank: Mapping[str, Sequence[int]], key: str
) -> tuple[int, str]:
    fitting = [
        (number, delimiter)
        for delimiter, rows in tops.items()
        for number, cells in rows.items()
        if fold(key) in map(fold, cells)
    ]
    if not fitting:
        every = (cells for rows in tops.values() for cells in rows.values())
        seen = max(every, key=lambda cells: sum(map(bool, cells)))
        raise InputError(f"{name} has no column {key!r}{choices(key, filter(None, seen))}")
    start, delimiter = min(fitting, key=lambda at: (at[0], -len(tops[at[1]][at[0]])))
    # A value may be spelled like the key, as Indonesian's code is "id". Taking its row for the
    # header would drop every row above it. A title is narrower than its table; a header is not.
    width = sum(map(bool, tops[delimiter][start]))
    gap = max((number for number in blank[delimiter] if number < start), default=-1)
    for number, cells in tops[delimiter].items():
        if gap < number < start and sum(map(bool, cells)) >= max(width, 2):
            raise InputError(
                f"{name}, line {number + 1} has no column {key!r}{choices(key, cells)} "
                f"(if the header is line {start + 1}, put an empty line above it)"
            )
    return start, delimiter


def _first_row(tops: Mapping[str, TopRows], width: int) -> tuple[int, str]:
    """Return where a table with no header starts, and the delimiter that fits most of its rows."""

    def fit(delimiter: str) -> tuple[int, int]:
        widths = list(map(len, tops[delimiter].values()))
        return widths.count(width), min(widths)

    delimiter = max((d for d in tops if tops[d]), key=fit)
    return min(tops[delimiter]), delimiter


def _first_full_row(
    tops: Mapping[str, TopRows], blank: Mapping[str, Sequence[int]]
) -> tuple[int, str]:
    """Return the first row that reaches as far to the right as the table's rows mostly do."""
    found = []
    for delimiter, rows in tops.items():
        if reaches := {number: _reach(cells) for number, cells in rows.items()}:
            usual = median_low(list(reaches.values())[len(rows) // 2 :])
            start = next(number for number, reach in reaches.items() if reach >= usual)
            below = min((number for number in rows if number > start), default=start)
            if start + 1 in blank[delimiter] and reaches[below] > reaches[start]:
                start = below  # a title, above a table whose last columns are mostly empty
            widths = [len(cells) for number, cells in rows.items() if number >= start]
            # The last row may be cut short, since only the top of the file is looked at.
            even = widths.count(widths[0]) >= max(2, 0.8 * (len(widths) - 1))
            splits = widths[0] > 1 and (even or start == min(rows))
            found.append(
                ((splits, splits and even, -start * (not splits), widths[0]), start, delimiter)
            )
    return max(found, key=lambda candidate: candidate[0])[1:]


def _reach(cells: Sequence[str]) -> int:
    return max(number for number, cell in enumerate(cells, 1) if cell)


def drop_survey_headers(table: Rows) -> None:
    """Remove the rows that Qualtrics writes below the header. Refuse those of SurveyMonkey."""
    if not table.rows:
        return
    first = table.rows[0]
    own = [cell for column, cell in first.cells.items() if fold(column) in _SURVEYMONKEY_COLUMNS]
    if len(own) == len(_SURVEYMONKEY_COLUMNS) and not any(own):
        raise InputError(
            f"{first.place}: this is a SurveyMonkey export, whose header takes two rows; "
            "join them into one row that gives each column a name"
        )
    top = enumerate(table.rows[:2], 1)
    extra = max((n for n, row in top if _has_labels(row) or _has_import_ids(row)), default=0)
    for row in table.rows[:extra]:
        table.notes.append(f"{row.place}: skipped a further header row of a Qualtrics export")
    del table.rows[:extra]


def _has_labels(row: Row) -> bool:
    return any(row.cells.get(column) == label for column, label in _QUALTRICS_LABELS.items())


def _has_import_ids(row: Row) -> bool:
    return 2 * sum(bool(_IMPORT_ID.match(cell)) for cell in row.cells.values()) > len(row.cells)
