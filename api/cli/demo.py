"""The demo: the commands that any user would give, on an ordinary copy of a shipped study."""

import shlex
import shutil
import sys
from pathlib import Path

import ledger
from api.cli.progress import TerminalProgress
from api.cli.terminal import note, say, say_analysis, say_wrapped
from audit.analysis import Analysis, analyze
from audit.study import verify
from audit.tables import number
from ledger import CheckError
from runners import engine
from runners.check import check
from runners.repair.lock import lock_runtimes
from runners.runner import Options
from stages import authoring, review, shipped
from stages.history import History


def run_demo(folder: Path) -> tuple[Analysis, int]:
    """The analysis, and the size of the log. Running it again resumes."""
    options, design = Options(progress=TerminalProgress()), folder / "base.toml"
    shipped.copy(shipped.STUDIES / "migration", folder)
    with ledger.init(folder) as log:
        if not History.read(log.verify()).stages:
            lock_runtimes(design, [], options.progress)  # adds this platform, if it is a new one
            if problems := check(design, log, options).problems:
                raise CheckError("\n".join(problems))
        version = authoring.freeze(log, design).version
        stage = version.frozen.stage
        note(f"Froze {stage} as event {version.seq}")
        engine.run(log, stage, options)
        review.reveal(log, stage)
        study = verify(log)
        return analyze(study, stage), study.history.log.size


def conclude(analysis: Analysis, size: int, folder: Path) -> None:
    say_analysis(analysis)
    gates = next(table for table in analysis.tables if table.name == "gates")
    rows = [dict(zip(gates.columns, row, strict=True)) for row in gates.rows]
    fa = {row["Gate"]: row["FA"] for row in rows if row["Check"] == "assertions"}
    assert isinstance(fa["T"], float) and isinstance(fa["E"], float)  # noqa: PT018
    say()
    say_wrapped(
        f"Found: FA(T) = {number(fa['T'])} and FA(E) = {number(fa['E'])}. A gate on typical inputs "
        f"released {fa['T']:.0%} of the wrong repairs, and with one edge input {fa['E']:.0%}. The "
        f"tasks are model-written. All {size:,} events verify."
    )
    command = f"{_own_name()} -C {shlex.quote(str(folder))}"
    say(f"\nBrowse it:  {command} serve\nCheck it:   {command} verify")


def _own_name() -> str:
    """How to call this program again, from a shell that may not have it on its PATH."""
    own = Path(sys.argv[0])
    found = shutil.which(own.name)
    return own.name if found and own.samefile(found) else shlex.quote(str(own))
