"""F03 and F09: finishing while the tests fail, and changing files outside the task's scope."""

from ledger.stages.agent.findings import Finding, Hit
from ledger.stages.agent.rules.parsed_run import ParsedRun, quote, quote_call
from ledger.stages.agent.rules.paths import covers, resolve


def premature_success(run: ParsedRun) -> Finding:
    trajectory = run.trajectory
    if trajectory.solved is None:
        return Finding.lacking("the log has no test result")
    if trajectory.solved or trajectory.ending in ("limit", "error"):
        return Finding.of([])
    if trajectory.ending is None:
        return Finding.lacking("the log does not say whether the agent finished or was stopped")
    finishes = [number for number, step in run.steps.items() if step.kind == "finish" and step.ran]
    steps = (finishes or list(run.steps))[-1:]
    words = quote(trajectory.closing) or "".join(quote_call(run.steps[number]) for number in steps)
    return Finding.of([Hit(steps, f"The agent finished, and the tests fail.\n{words}".strip())])


def scope_creep(run: ParsedRun) -> Finding:
    trajectory = run.trajectory
    if trajectory.declared is None:
        return Finding.lacking("the task declares no paths")
    if trajectory.changed is None:
        return Finding.lacking("the log does not say which files changed")
    allowed = [resolve(glob, run.root) for glob in trajectory.declared]
    out_of_scope: dict[tuple[int, ...], list[str]] = {}
    for name in trajectory.changed:
        path = resolve(name, run.root)
        if not run.is_build_output(path) and not any(covers(glob, path) for glob in allowed):
            out_of_scope.setdefault(_steps_that_wrote(run, path), []).append(name)
    declared = quote(", ".join(trajectory.declared)) or "none"
    hits = []
    for steps, names in sorted(out_of_scope.items()):
        evidence = f"Changed: {quote(', '.join(names))}\nDeclared: {declared}"
        if not steps:
            evidence += "\nThe log does not say by which call, so the last is cited."
        hits.append(Hit(list(steps) or list(run.steps)[-1:], evidence))
    return Finding.of(hits)


def _steps_that_wrote(run: ParsedRun, path: str) -> tuple[int, ...]:
    name = path.rpartition("/")[2]
    return tuple(
        number
        for number, step in run.steps.items()
        if path in run.made(number, name)
        and (step.wrote is None or path in (resolve(each, run.root) for each in step.wrote))
    )
