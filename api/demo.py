"""The demo: the calls that any user would make, on an ordinary copy of a shipped study."""

from pathlib import Path

from ledger import CheckError
from ledger.api.study import Study
from ledger.api.use_cases.analysis import AnalysisResult
from ledger.runners.runtimes.install import FetchError
from ledger.stages import shipped


def run_demo(study: Study, folder: Path, name: str | None) -> AnalysisResult:
    """Run a shipped study in `folder`, and return its analysis. Running it again resumes."""
    if name != "agents":
        try:
            return _run(study, "migration", folder / "base.toml")
        except FetchError as error:
            if name:
                raise
            instead = "So the agents study runs instead, since it needs no download."
            study.progress.note(f"{error}\n{instead}")
    # It has a folder of its own, so that both studies can be stages of one log.
    return _run(study, "agents", folder / "agents" / "agents.toml")


def _run(study: Study, name: str, design: Path) -> AnalysisResult:
    shipped.copy(shipped.STUDIES / name, design.parent)
    study.init()
    if (stage := design.stem) not in [each.stage for each in study.status().stages]:
        if name == "migration":
            study.lock(design)  # adds this platform, if it is new
        if problems := study.check(design).problems:
            raise CheckError("\n".join(problems))
    study.progress.note(f"Froze {stage} as event {study.freeze(design).event}")
    study.run(stage)
    study.reveal(stage)
    return study.analyze(stage)
