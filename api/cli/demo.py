"""The demo: the commands that any user would give, on an ordinary copy of a shipped study."""

import shlex
import shutil
import sys
from pathlib import Path

import ledger
from ledger import CheckError
from ledger.api.cli.progress import TerminalProgress
from ledger.api.cli.terminal import note, say, say_analysis, say_wrapped
from ledger.audit.analysis.stage import Analysis, analyze
from ledger.audit.tables import Cell, number
from ledger.audit.verify.study import verify
from ledger.runners.engine.dry_run import check
from ledger.runners.engine.run import run_stage
from ledger.runners.engine.runner import RunOptions
from ledger.runners.repair.lock import lock_runtimes
from ledger.runners.runtimes.install import FetchError
from ledger.stages import shipped
from ledger.stages.agent.modes import MODES
from ledger.stages.design.schema import read_design
from ledger.stages.events.log import StudyLog
from ledger.stages.freeze import authoring, review


def run_demo(folder: Path, study: str | None) -> tuple[Analysis, int]:
    """The analysis, and the size of the log. Running it again resumes."""
    if study == "agents":
        return _run(folder, "agents", "agents.toml")
    try:
        return _run(folder, "migration", "base.toml")
    except FetchError as error:
        if study:
            raise
        note(f"{error}\nSo the agents study runs instead, since it needs no download.")
        return _run(folder, "agents", "agents.toml")


def _run(folder: Path, study: str, name: str) -> tuple[Analysis, int]:
    # Each study has a folder of its own, so that both can be stages of one log.
    inside = folder if study == "migration" else folder / study
    options, design = RunOptions(progress=TerminalProgress()), inside / name
    shipped.copy(shipped.STUDIES / study, inside)
    ledger.init(folder).close()
    with StudyLog.open(folder) as log:
        if read_design(design).stage not in log.history().stages:
            if study == "migration":
                lock_runtimes(design, [], options.progress)  # adds this platform, if it is new
            if problems := check(design, log, options).problems:
                raise CheckError("\n".join(problems))
        version = authoring.freeze(log, design).version
        stage = version.frozen.stage
        note(f"Froze {stage} as event {version.seq}")
        run_stage(log, stage, options)
        review.reveal(log, stage)
        verified = verify(log)
        return analyze(verified, stage), verified.history.log.size


def conclude(analysis: Analysis, size: int, folder: Path) -> None:
    say_analysis(analysis)
    found = _of_agents(analysis) if analysis.protocol == "agent" else _of_gates(analysis)
    say()
    say_wrapped(f"Found: {found} The tasks are model-written. All {size:,} events verify.")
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
    """How to call this program again, from a shell that may not have it on its PATH."""
    own = Path(sys.argv[0])
    found = shutil.which(own.name)
    return own.name if found and own.samefile(found) else shlex.quote(str(own))
