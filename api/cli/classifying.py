"""Classifying logs for the terminal. Each run is printed as it is read, so memory stays flat."""

from pathlib import Path
from typing import Any

import typer

from ledger.api.cli.arguments import input_path, open_study
from ledger.api.cli.terminal import as_json, emit, note, one_line, say, say_table
from ledger.audit.agent.runs import ClassifiedRun
from ledger.audit.agent.summary import ModeSummary
from ledger.audit.tables import count
from ledger.runners.trajectories.observe import Observer, public_name
from ledger.runners.trajectories.read import UnreadFile, read_runs
from ledger.stages.agent.assessment import steps_in_words
from ledger.stages.agent.modes import MODES, classify
from ledger.stages.agent.rules.settings import RuleSettings
from ledger.stages.agent.trajectory import Trajectory
from ledger.stages.inputs.text import read_bytes
from ledger.stages.inputs.toml import read_toml, validate

_OUTCOMES = {True: "solved", False: "unsolved", None: "no outcome"}


def classify_logs(
    context: typer.Context,
    paths: list[Path],
    rules_file: Path | None,
    record: bool,
    summary: bool,
    json: bool,
) -> int:
    """The exit status."""
    rules = _rules(input_path(context, rules_file)) if rules_file else RuleSettings()
    observer = Observer(open_study(context), rules) if record else None
    paths = [input_path(context, path) for path in paths]
    tally, unread = ModeSummary(), list[UnreadFile]()
    emit('{"runs": [' * json)
    for path, found in ((given, run) for given in paths for run in read_runs([given])):
        if isinstance(found, UnreadFile):
            unread.append(found)
            note(f"error: {one_line(found.source)}: {one_line(found.cause)}")
            continue
        trajectory, findings = found.trajectory, classify(found.trajectory, rules)
        for warning in trajectory.warnings:
            note(f"warning: {one_line(found.source)}: {one_line(warning)}")
        name = public_name(found.source, path) if observer else ""
        event = observer.record(name, trajectory, findings) if observer else None
        run = ClassifiedRun.of(found.source, trajectory, findings, event)
        if json and not summary:
            emit(f"{',' * bool(tally.all.runs)}\n{as_json(_described(run, trajectory))}")
        elif not summary:
            _say_run(run, trajectory)
        tally.add(run)
    if json:
        emit(f'\n], "unread": {as_json(unread)}, "tables": {as_json(tally.tables())}}}\n')
    for table in [] if json else tally.tables():
        say_table(table)
    if observer:
        note(f"Recorded {count(observer.added, 'new observation')}.")
    return 2 if unread else 0  # a path with no run is among them


def _rules(path: Path) -> RuleSettings:
    return validate(RuleSettings, str(path), read_toml(str(path), read_bytes(path)))


def _described(run: ClassifiedRun, trajectory: Trajectory) -> dict[str, Any]:
    return {
        "source": run.name,
        "format": trajectory.format,
        "model": run.model,
        "tool_calls": len(trajectory.steps),
        "solved": run.solved,
        "ending": trajectory.ending,
        "warnings": trajectory.warnings,
        "event": run.event,
        "modes": run.findings,
    }


def _say_run(run: ClassifiedRun, trajectory: Trajectory) -> None:
    calls = count(len(trajectory.steps), "call")
    facts = filter(None, [trajectory.format, run.model, calls, _OUTCOMES[run.solved]])
    say(one_line(f"{run.name}: {', '.join(facts)}"))
    for name, finding in run.findings.items():
        for hit in finding.hits:
            place = f" at {steps_in_words(hit.steps)}" if hit.steps else ""
            say(f"  {MODES[name]}{', inferred,' * hit.inferred}{place}")
            for line in hit.evidence.split("\n"):
                say(f"      {one_line(line)}")
