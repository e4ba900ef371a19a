"""Tables of the contract audit, and the rates of models' repairs if its flags were upheld."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import msgspec

from ledger import UnreadableError
from ledger.audit.repair.attempts import by_arm
from ledger.audit.repair.results import CompletedTrial, Results, TaskResults, trials_on
from ledger.audit.repair.tables import captioned, rate, row, totals
from ledger.audit.tables import Row, Table, count
from ledger.stages.events.effects import Observation
from ledger.stages.events.records import Executed
from ledger.stages.events.stage import Logged
from ledger.stages.repair.answers import Answered
from ledger.stages.repair.contract import Assertion
from ledger.stages.repair.gates import CHECKS, CONTRACT, release_metrics
from ledger.stages.repair.task import VisibleTask
from ledger.stages.repair.verdicts import Verdict, judge
from ledger.stages.repair.views import QUESTIONS

_COLUMNS = ["Model", "Arm", "Answers", "Attempts", "CC", "FA", "FR"]


def sensitivity(results: Results, stages: Sequence[Results], *, sealed: bool) -> list[Table]:
    """Return a repair stage's rates without what the audits in `stages` objected to."""
    if not stages:
        return []
    counted = {task.id for task in results.counted}
    audits = trials_on(task for stage in stages for task in stage.tasks if task.id in counted)
    return [_without_flagged(results, audits), _without_disputed(results, audits, sealed)]


def _disputed(audit: CompletedTrial) -> dict[int, Assertion]:
    """Return the assertions that both replicates disputed, by their numbers from 1."""
    numbered = enumerate(audit.task.task.assertions, 1)
    return {n: assertion for n, assertion in numbered if audit.metrics.get(f"disputes_{n}")}


def summary(results: Results) -> Table:
    rows = []
    for model in results.models:
        own = trials_on(results.tasks, model=model)
        usable = [audit for audit in own if audit.metrics["flagged"] is not None]
        agreement = rate([audit for audit in usable if audit.task.is_counted], "agreement")
        counts = len(own), len(usable), *totals(usable, *QUESTIONS, "flagged")
        rows.append(row(own, model, *counts, agreement, *totals(own, "rejected")))
    columns = ["Model", "Audits", "Usable", *QUESTIONS, "Flagged", "Agreement", "Rejected replies"]
    claims = (f"{name}: {claim}." for name, claim in QUESTIONS.items())
    return captioned("audit", columns, rows, *claims)


def flagged_tasks(results: Results) -> Table:
    rows = []
    for audit in trials_on(results.tasks):
        if denied := [name for name in QUESTIONS if audit.metrics[name]]:
            said = "; ".join(f"{n}. {assertion.says}" for n, assertion in _disputed(audit).items())
            rows.append(row([audit], audit.task.id, audit.model, " ".join(denied), said))
    return captioned("flagged", ["Task", "Model", "Denied", "Disputed assertions"], rows)


def _rates(results: Results, kept: list[CompletedTrial], audits: list[CompletedTrial]) -> list[Row]:
    """Return rows of rates. Each cites all the audits, as any could have changed it."""
    return [
        row(own + audits, *labels, len(own), rate(own, "cc"), rate(own, "fa"), rate(own, "fr"))
        for labels, own in by_arm(results, kept)
    ]


def _without_flagged(results: Results, audits: list[CompletedTrial]) -> Table:
    flagged = {audit.task.id for audit in audits if audit.metrics["flagged"]}
    judged = {audit.task.id for audit in audits if audit.metrics["flagged"] is not None}
    kept = [task for task in results.counted if task.id not in flagged]
    rows = _rates(results, trials_on(kept), audits)
    out, unjudged = len(flagged), sum(task.id not in judged for task in kept)
    return captioned("unflagged", _COLUMNS, rows, tasks=results.scope, out=out, unjudged=unjudged)


def _without_disputed(results: Results, audits: list[CompletedTrial], sealed: bool) -> Table:
    table = partial(captioned, "undisputed", _COLUMNS)
    if sealed:
        remedy = f"`ledger reveal {results.frozen.stage}`"
        return table([], f"Not computed: the hidden executions are sealed until {remedy}.")
    # By content and not by number, in case a task was edited after its audit.
    dropped: defaultdict[str, list[Assertion]] = defaultdict(list)
    for audit in audits:
        dropped[audit.task.id] += _disputed(audit).values()
    attempts, tasks, changed = list[CompletedTrial](), 0, list[bool]()
    for task in results.counted:
        kept = [one for one in task.task.assertions if one not in dropped[task.id]]
        if len(kept) == len(task.task.assertions):
            attempts += task.trials
            continue
        lenient = task.task.model_copy(update={"assertions": kept})
        before = {e.seq: e.record for e in task.used.values() if isinstance(e.record, Verdict)}
        try:
            after = {seq: _rejudged(task, lenient, verdict) for seq, verdict in before.items()}
        except UnreadableError:
            return table([], "Not computed: executions that it needs were redacted.")
        tasks += 1
        changed += [after[seq].passes(CONTRACT) != before[seq].passes(CONTRACT) for seq in before]
        attempts += [_rescored(attempt, after) for attempt in task.trials]
    return table(
        _rates(results, attempts, audits),
        f"Some model disputed an assertion in {count(tasks, 'affected test task')}. Judged again "
        f"without those, {sum(changed):,} of their {count(len(changed), 'verdict')} change.",
    )


def _rejudged(task: TaskResults, lenient: VisibleTask, verdict: Verdict) -> Verdict:
    def observed(run: Logged[Executed]) -> Observation:
        return msgspec.json.decode(task.frozen.read(run.blobs["observation"]), type=Observation)

    runs = task.executions(verdict)
    old, new = (
        {run.blobs["input"]: observed(run) for run in runs if run.record.runtime == runtime}
        for runtime in (lenient.old, lenient.new)
    )
    failed = [
        list(judge(lenient, msgspec.json.decode(task.frozen.read(input)), new[input], old[input]))
        for input in new
    ]
    return msgspec.structs.replace(verdict, failed=failed)


def _rescored(attempt: CompletedTrial, verdicts: dict[int, Verdict]) -> CompletedTrial:
    """Score an attempt by new verdicts. They block no more, so any revision needed is recorded."""

    def released_and_correct(answer: Logged[Answered]) -> tuple[bool, bool]:
        found = {group: verdicts[event.seq] for group, event in attempt.verdicts(answer).items()}
        if (hidden := found.pop("hidden", None)) is None:
            return False, False
        released = all(verdict.passes(CHECKS[attempt.gate.check]) for verdict in found.values())
        return released, hidden.passes(CONTRACT)

    released, correct = released_and_correct(attempt.first)
    if not released:
        released, correct = released_and_correct(attempt.final)
    return replace(attempt, metrics=release_metrics(released=released, correct=correct))
