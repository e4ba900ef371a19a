"""Sensitivity tables: the rates of models' repairs if the contract audit's flags were upheld."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

import msgspec

from ledger import UnreadableError
from ledger.audit.repair.attempts import (
    OUTCOMES,
    RecordedAttempt,
    attempts_on,
    by_arm,
    mean_rate,
    trials_of,
)
from ledger.audit.repair.contract_audit import disputed
from ledger.audit.repair.results import Results, TaskResults
from ledger.audit.tables import Row, Table, count
from ledger.stages.events.effects import Observation
from ledger.stages.events.history import Logged
from ledger.stages.events.records import Executed
from ledger.stages.repair.answers import Answered
from ledger.stages.repair.contract import Assertion
from ledger.stages.repair.gates import CHECKS, CONTRACT, release_metrics
from ledger.stages.repair.task import VisibleTask
from ledger.stages.repair.verdicts import Verdict, judge

_COLUMNS = ["Model", "Arm", "Answers", "Attempts", "CC", "FA", "FR"]


def tables(results: Results, audit_stages: Sequence[Results], *, sealed: bool) -> list[Table]:
    if not audit_stages:
        return []
    audits = [audit for stage in audit_stages for audit in attempts_on(stage.tasks)]
    return [_without_flagged(results, audits), *_without_disputed(results, audits, sealed)]


def _rates(
    results: Results, attempts: Sequence[RecordedAttempt], audits: Sequence[RecordedAttempt]
) -> list[Row]:
    """Return rows of rates. Each cites all counted tasks' audits, as any could have changed it."""
    counted = {task.item.id for task in results.counted}
    audited = trials_of([audit for audit in audits if audit.task.item.id in counted])
    return [
        ([*labels, len(own), *(mean_rate(own, m) for m in OUTCOMES)], trials_of(own) + audited)
        for labels, own in by_arm(results, attempts)
    ]


def _without_flagged(results: Results, audits: Sequence[RecordedAttempt]) -> Table:
    flagged = {audit.task.item.id for audit in audits if audit.metrics["flagged"]}
    judged = {audit.task.item.id for audit in audits if audit.metrics["flagged"] is not None}
    kept = [task for task in results.counted if task.item.id not in flagged]
    unjudged = sum(task.item.id not in judged for task in kept)
    return Table.of(
        "unflagged",
        "Sensitivity: rates without the flagged tasks",
        _COLUMNS,
        _rates(results, attempts_on(kept), audits),
        f"Leaves out the {len(results.counted) - len(kept):,} of "
        f"{count(len(results.counted), 'affected test task')} that some model flagged. Of those "
        f"kept, {unjudged:,} had no usable audit.",
    )


def _without_disputed(
    results: Results, audits: Sequence[RecordedAttempt], sealed: bool
) -> list[Table]:
    def table(rows: list[Row], note: str) -> list[Table]:
        title = "Sensitivity: rates without the disputed assertions"
        return [Table.of("undisputed", title, _COLUMNS, rows, note)]

    if sealed:
        remedy = f"`ledger reveal {results.frozen.stage}`"
        return table([], f"Not computed: the hidden executions are sealed until {remedy}.")
    # By content and not by number, in case a task was edited after its audit.
    dropped: defaultdict[str, list[Assertion]] = defaultdict(list)
    for audit in audits:
        dropped[audit.task.item.id] += [audit.task.task.assertions[n - 1] for n in disputed(audit)]
    attempts, tasks, changed = list[RecordedAttempt](), 0, list[bool]()
    for task in results.counted:
        kept = [one for one in task.task.assertions if one not in dropped[task.item.id]]
        if len(kept) == len(task.task.assertions):
            attempts += attempts_on([task])
            continue
        lenient = task.task.model_copy(update={"assertions": kept})
        before = {e.seq: e.record for e in task.used if isinstance(e.record, Verdict)}
        try:
            after = {seq: _rejudged(task, lenient, verdict) for seq, verdict in before.items()}
        except UnreadableError:
            return table([], "Not computed: executions that it needs were redacted.")
        tasks += 1
        changed += [after[seq].passes(CONTRACT) != before[seq].passes(CONTRACT) for seq in before]
        attempts += [_rescored(attempt, after) for attempt in attempts_on([task])]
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


def _rescored(attempt: RecordedAttempt, verdicts: dict[int, Verdict]) -> RecordedAttempt:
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
