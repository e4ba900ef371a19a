"""What the demo says that it found."""

import shlex
import shutil
import sys
from pathlib import Path

from ledger.api.cli.terminal import say
from ledger.api.text import wrap
from ledger.audit.analysis.stage import Analysis
from ledger.audit.tables import Cell, number
from ledger.stages.agent.modes import MODES


def conclude(analysis: Analysis, size: int, folder: Path) -> None:
    say(repr(analysis))
    found = _of_agents(analysis) if analysis.protocol == "agent" else _of_gates(analysis)
    say("\n" + wrap(f"Found: {found} The tasks are model-written. All {size:,} events verify."))
    command = f"{_own_name()} -C {shlex.quote(str(folder))}"
    say(f"\nBrowse it:  {command} serve\nCheck it:   {command} verify")


def _rows(analysis: Analysis, name: str) -> list[dict[str, Cell]]:
    table = next(table for table in analysis.tables if table.name == name)
    return [dict(zip(table.columns, row, strict=True)) for row in table.rows]


def _of_gates(analysis: Analysis) -> str:
    fa = {
        row["Gate"]: row["FA"] for row in _rows(analysis, "gates") if row["Check"] == "assertions"
    }
    assert isinstance(fa["T"], float) and isinstance(fa["E"], float)  # noqa: PT018
    return (
        f"FA(T) = {number(fa['T'])} and FA(E) = {number(fa['E'])}. A gate on typical inputs "
        f"released {fa['T']:.0%} of the wrong repairs, and with one edge input {fa['E']:.0%}."
    )


def _of_agents(analysis: Analysis) -> str:
    shown = [
        f"{row['Model']}: {', '.join(mode for mode in MODES if row[mode]) or 'no mode'}"
        for row in _rows(analysis, "modes_by_model")
    ]
    return f"{'; '.join(shown)}. These agents are scripted, to show the rules at work."


def _own_name() -> str:
    """Return how to call this program again, from a shell that may not have it on its PATH."""
    own = Path(sys.argv[0])
    found = shutil.which(own.name)
    return own.name if found and own.samefile(found) else shlex.quote(str(own))
