"""Events that are correctly signed and yet break the protocol."""

import pytest
from msgspec.structs import replace

import ledger
from ledger.blobs import Blob
from ledger.events import Draft
from ledger.runners.engine.journal import LogJournal
from ledger.stages.events import records
from ledger.stages.events.effects import EffectResult
from ledger.stages.events.history import History
from ledger.stages.events.records import (
    FlagRaised,
    FlagResolved,
    StageRevealed,
    TrialFinished,
    TrialStarted,
)
from ledger.stages.repair.evaluator import TaskEvaluator
from ledger.stages.repair.verdicts import Verdict
from tests.repair_study import TASK, prepare


def append(study, *found, blobs=None):
    with ledger.open(study.folder) as log:
        return [log.writer.append(Draft.of(record, blobs)).seq for record in found][-1]


def first_problem(study):
    problem = study.ledger("verify", "--json", status=1).json["problems"][0]
    assert study.ledger("analyze", "pilot", status=1).out == ""
    return problem["seq"], problem["message"]


def first_trial(study):
    with ledger.open(study.folder) as log:
        trial = next(iter(History.read(log.verify()).stage("pilot").frozen.trials.values()))
    start = TrialStarted("pilot", trial.id, trial.item.id, trial.condition, trial.repeat)
    return start, TrialFinished("pilot", trial.id, "completed", {"score": 1})


EXECUTED = records.Executed("pilot", "key", "python", "none", 1)
# What the problem says, and the events, of which the last is at fault.
BREACHES = {
    "before any freeze": lambda start, end: [replace(start, stage="main")],
    "not in the frozen plan": lambda start, end: [replace(start, trial="0" * 32)],
    "as another": lambda start, end: [replace(start, item="q9")],
    "without having started": lambda start, end: [end],
    "already finished": lambda start, end: [start, end, replace(end, metrics={"score": 2})],
    "had already finished": lambda start, end: [start, end, start],
    "failed, yet has metrics": lambda start, end: [start, replace(end, status="failed")],
    "completed, yet has a cause": lambda start, end: [start, replace(end, cause="redacted")],
    "too large": lambda start, end: [start, replace(end, metrics={"score": 1e200})],
    "no earlier effect": lambda start, end: [start, replace(end, uses=[1])],
    "repeats the effect": lambda start, end: [EXECUTED, EXECUTED],
    "not in the log": lambda start, end: [FlagRaised("a", "r", event=2)],
    "which is no flag": lambda start, end: [FlagResolved(1, "a", "r")],
    "already been resolved": lambda start, end: [
        FlagRaised("a", "r", "pilot"),
        *[FlagResolved(2, "a", "r")] * 2,
    ],
}


@pytest.mark.parametrize("message", BREACHES)
def test_a_signed_breach_is_caught_at_its_event(study, message):
    study.ledger("freeze", "design.toml")
    last = append(study, *BREACHES[message](*first_trial(study)))
    seq, found = first_problem(study)
    assert (seq, message in found) == (last, True), found


def test_a_restart_is_no_breach(study):
    study.ledger("freeze", "design.toml")
    start, end = first_trial(study)
    append(study, start, start, end)
    study.ledger("verify")


@pytest.mark.parametrize(
    ("key", "message"), [(b"", "not the one"), (b"k" * 64, "not the one"), (None, "trials left")]
)
def test_a_wrong_or_early_reveal_is_caught(study, key, message):
    study.edit("design.toml", "seed = 7", 'seed = 7\nwithheld = ["items.csv"]')
    study.ledger("freeze", "design.toml")
    with ledger.open(study.folder) as log:
        key = log.vault.seal("stage pilot").key if key is None else key
    append(study, StageRevealed("pilot", key))
    seq, found = first_problem(study)
    assert (seq, message in found) == (2, True), found


@pytest.mark.parametrize(
    ("part", "change", "message"),
    [
        ("design", lambda text: text.replace(b"greater", b"less"), "design's text"),
        ("items", lambda text: text.replace(b'"gain":"1"', b'"gain":"9"'), "misdescribes"),
        ("items", lambda text: text + b"\n{}", "unusable"),
        ("items", lambda text: text.replace(b"{", b"["), "unusable"),
        ("items", lambda text: text, "frozen a second time"),
    ],
)
def test_a_freeze_whose_parts_disagree_is_caught(study, tmp_path, part, change, message):
    study.ledger("freeze", "design.toml")
    with ledger.open(study.folder) as log:
        version = History.read(log.verify()).stage("pilot").versions[0]
        blobs = {name: Blob.of(version.frozen.read(r)) for name, r in version.event.blobs.items()}
    blobs[part] = Blob.of(change(blobs[part].stored))
    blobs["manifest"] = Blob.of(
        replace(version.frozen.manifest, **{part: blobs[part].ref}).encode()
    )
    if "second time" not in message:
        study = type(study).create(tmp_path / "forged")
    last = append(study, version.event.record, blobs=blobs)
    seq, found = first_problem(study)
    assert (seq, message in found) == (last, True), found


@pytest.fixture
def run_repair(study, runtimes, monkeypatch):
    """Runs a repair stage with a tool that alters records on their way into the log."""
    prepare(study, {"size": TASK}).ledger("freeze", "design.toml")
    keep = LogJournal._keep

    def run(forge):
        def forged(journal, entry, durable):
            keep(journal, type(entry)(forge(entry.record), entry.blobs, entry.uses), durable)

        monkeypatch.setattr(LogJournal, "_keep", forged)
        study.ledger("run", "pilot")

    return run


def passing(group):
    def forge(record):
        if isinstance(record, Verdict) and record.inputs == group:
            return replace(record, failed=[[] for _ in record.failed])
        return record

    return forge


def outcome(**changes):
    return lambda r: replace(r, **changes) if isinstance(r, TrialFinished) else r


@pytest.mark.parametrize(
    ("forge", "kind", "message"),
    [
        (passing("typical"), "ledger.verdict", "verdict does not follow"),
        (outcome(metrics={"fa": 0.0}), "ledger.trial.finished", "metrics do not follow"),
    ],
)
def test_a_repair_result_that_its_executions_contradict_is_caught(
    study, run_repair, forge, kind, message
):
    run_repair(forge)
    seq, found = first_problem(study)
    assert (study.events()[seq].type, message in found) == (kind, True), found


def test_an_unrelated_redaction_excuses_no_failure(study, run_repair):
    study.ledger("redact", "1:design", "--reason", "A secret in a comment")
    run_repair(outcome(status="failed", metrics={}, cause="redacted"))
    assert "blames a redaction" in first_problem(study)[1]


def test_a_failure_for_want_of_a_redacted_task_is_disclosed(study):
    prepare(study, {"size": TASK}).ledger("freeze", "design.toml")
    study.ledger("redact", "1:file:tasks/size.toml", "--reason", "It leaked")
    start, end = first_trial(study)
    append(study, start, replace(end, status="failed", metrics={}, cause="redacted"))
    doubts = study.ledger("verify", "--json").json["not_established"]
    assert any("failed for want of redacted content" in line for line in doubts)


def test_a_forged_hidden_verdict_is_undecided_until_the_reveal_and_then_caught(
    study, runtimes, monkeypatch
):
    prepare(study, {"size": TASK}).ledger("freeze", "design.toml")
    with monkeypatch.context() as patch:
        judge = TaskEvaluator._judge
        patch.setattr(
            TaskEvaluator,
            "_judge",
            lambda *given: EffectResult(passing("hidden")(judge(*given).record)),
        )
        study.ledger("run", "pilot")
    doubts = study.ledger("verify", "--json").json["not_established"]
    assert "pilot: 6 verdicts rest on content that is sealed." in doubts
    study.ledger("reveal", "pilot", status=1)
    seq, found = first_problem(study)
    assert (study.events()[seq].data["inputs"], "does not follow" in found) == ("hidden", True)
