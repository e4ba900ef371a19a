"""The tables that the site serves. All models here are scripted."""

import json
import sqlite3
from contextlib import closing

import pytest

import ledger
from ledger import VerificationError
from ledger.audit.agent.runs import observed_runs, runs_of
from ledger.audit.agent.summary import label_of
from ledger.audit.analysis.stage import analyze
from ledger.audit.projections import Projection, metadata
from ledger.audit.projections.batch import LONGEST_TEXT
from ledger.audit.verify.study import Verifier, verify
from ledger.blobs import Blob
from ledger.events import Draft
from ledger.stages.events import records
from ledger.stages.events.calls import ModelFailed, ModelRequested
from tests import agent_study
from tests.api.test_classify import log_of
from tests.audit.test_protocol_rules import append, first_trial
from tests.model_server import Raw, in_turn
from tests.stages.test_sealing import MARKER, withhold_file, withhold_items
from tests.study import ROOT

SLICE = ROOT / "frozen" / "migration-slice" / "migration-slice.ledger"
AGENTS = ROOT / "frozen" / "agents" / "agents.ledger"


class Tables:
    """A projection, and a second connection that reads it as the site does."""

    def __init__(self, path):
        self.path, self.projection = path, Projection(path)
        self.reader = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True, isolation_level=None)
        self.reader.row_factory = sqlite3.Row

    def take(self, study):
        self.projection.update(study)
        self.projection.write_hypotheses([analyze(study, name) for name in study.history.stages])
        return self

    def rows(self, sql, *parameters):
        return [tuple(row) for row in self.reader.execute(sql, parameters)]

    def ask(self, query):
        return [dict(row) for row in self.reader.execute(metadata()["queries"][query]["sql"])]

    def names(self):
        return {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type='table'")}

    def all(self):
        return {name: sorted(self.rows(f"SELECT * FROM {name}"), key=repr) for name in self.names()}

    def on_disk(self):
        return b"".join(path.read_bytes() for path in self.path.parent.glob(f"{self.path.name}*"))


@pytest.fixture
def tables(tmp_path):
    """Makes a projection: of a folder or bundle, or else an empty one."""
    made = []

    def make(source=None):
        made.append(new := Tables(tmp_path / f"tables-{len(made)}.db"))
        if source:
            with ledger.open(source) as log:
                new.take(verify(log))
        return new

    yield make
    for each in made:
        each.reader.close()
        each.projection.close()


@pytest.fixture
def follow(study, tables):
    """Runs a command, if given one, and checks that following agrees with starting afresh."""
    following = tables()
    with ledger.open(study.folder) as log:
        verified = log.verify()
        verifier = Verifier(verified, study.folder, None)

        def step(*command, status=0):
            nonlocal verified
            if command:
                study.ledger(*command, status=status)
            followed, fresh = verifier.check(verified := log.verify(since=verified)), verify(log)
            assert followed.established == fresh.established
            assert followed.not_established == fresh.not_established
            for name in fresh.history.stages:
                assert analyze(followed, name) == analyze(fresh, name)
            assert following.take(followed).all() == tables().take(fresh).all()
            return following

        yield step


def last(study, type):
    return study.events(f"ledger.{type}")[-1].seq


def test_every_table_and_column_is_described(study, tables):
    made, described = tables(study.folder), metadata()["tables"]
    assert made.names() == described.keys()
    for name, table in described.items():
        columns = {row[1] for row in made.rows(f"PRAGMA table_info({name})")}
        assert columns == table["columns"].keys(), name
        assert all([table["description"], *table["columns"].values()])
        named = [table[key] for key in ("sort", "label_column") if key in table]
        assert columns.issuperset([*table.get("facets", []), *named])
    for name, query in metadata()["queries"].items():
        assert query.keys() == {"title", "description", "sql"}
        assert name not in described  # they share their routes
        assert made.ask(name) == []


def test_following_a_study_equals_projecting_it_at_the_end(study, follow):
    withhold_file(study)
    follow()
    assert len(follow("freeze", "design.toml").ask("missing_trials")) == 8
    append(study, first_trial(study)[0])  # as a kill would leave it
    follow("deviate", "pilot", "--reason", "Before any result.")
    seen = follow("run", "pilot", status=None)
    assert seen.rows("SELECT planned, completed, failed, missing FROM stages") == [(8, 7, 1, 0)]
    assert [(row["item"], row["condition"]) for row in seen.ask("failed_trials")] == [
        ("q3", "arm=control")
    ]
    (restarted,) = seen.ask("restarted_trials")
    assert (restarted["trial"], restarted["starts"]) == (first_trial(study)[0].trial, 2)

    study.edit("items.csv", "q0,t0,ANSWER", "q9,t0,ANSWER")
    study.edit("items.csv", "q1,t1", "q1,t0")
    follow("amend", "design.toml", "--reason", "Another item.")
    (change,) = seen.ask("changed_after_results")
    assert [change[key] for key in ("kind", "timing", "changed", "reason")] == [
        *("amendment", "after the results", "items.csv", "Another item.")
    ]
    assert seen.rows("SELECT 1 FROM trials WHERE item = 'q0' AND superseded") == [(1,), (1,)]
    follow("run", "pilot", status=None)

    follow("flag", "--event", 3, "--author", "a", "--reason", "Odd.")
    (flag,) = seen.ask("open_flags")
    assert (flag["about"], flag["stage"], flag["reason"]) == (3, "pilot", "Odd.")
    assert seen.rows("SELECT last_event FROM stages") == [(flag["event"],)]
    follow("resolve", flag["event"], "--author", "b", "--reason", "It is not.")
    assert seen.ask("open_flags") == seen.ask("disputed_hits") == []

    assert MARKER.encode() not in seen.on_disk()
    follow("reveal", "pilot")
    assert MARKER in seen.ask("failed_trials")[0]["error"]
    follow("redact", "--containing", "answers.txt", "--reason", "A leak.")
    assert "redacted" in seen.ask("failed_trials")[0]["error"]
    assert MARKER.encode() not in seen.on_disk()


def test_following_agents_and_observations_equals_projecting_them_at_the_end(study, follow):
    agent_study.prepare(study, ["stub:hasty", "stub:thrasher"])
    follow("freeze", "design.toml")
    seen = follow("run", "pilot")
    assert [row["model"] for row in seen.ask("finished_but_unsolved")] == ["stub:hasty"]
    for name in "a", "b":
        study.write(f"{name}.json", json.dumps(log_of("ls", "git reset --hard", result=name)))
        follow("classify", f"{name}.json", "--record")
    hits = "SELECT name, mode, steps FROM runs JOIN findings ON run = event WHERE hits"
    assert seen.rows(f"{hits} AND stage IS NULL") == [(f"{n}.json", "F08", "[2]") for n in "ab"]
    follow("resolve", last(study, "flag.raised"), "--author", "a", "--reason", "It was told to.")
    (disputed,) = seen.ask("disputed_hits")
    assert (disputed["mode"], disputed["resolution"]) == ("F08", "It was told to.")
    study.edit("design.toml", ', "stub:thrasher"', "")
    follow("amend", "design.toml", "--reason", "One is enough.")
    assert seen.rows("SELECT model FROM runs WHERE superseded") == [("stub:thrasher",)]
    follow("reveal", "pilot")
    follow("redact", f"{last(study, 'observed')}:trajectory", "--reason", "A leak.")
    assert seen.rows("SELECT name FROM runs WHERE stage IS NULL") == [("a.json",)]
    follow("redact", f"{last(study, 'trial.finished')}:findings", "--reason", "A leak.")


def test_redacted_items_leave_the_runs_of_a_history_that_had_read_them(study, tables):
    agent_study.prepare(study, ["stub:hasty"]).ledger("freeze", "design.toml")
    study.ledger("run", "pilot")
    with ledger.open(study.folder) as log:
        verifier = Verifier(log.verify(), None, None)
        seen = tables().take(verifier.check(log.verify()))
        assert seen.rows("SELECT tier FROM runs") == [("2",)]
        study.ledger("redact", f"{last(study, 'stage.frozen')}:items", "--reason", "A leak.")
        seen.take(verifier.check(log.verify()))
    assert seen.all()["findings"] == tables(study.folder).all()["findings"]
    assert seen.rows("SELECT tier FROM runs") == [("unknown",)]


def test_each_request_gets_its_own_answer(prompted, server, follow):
    follow("freeze", "design.toml")
    start, _ = first_trial(prompted)
    request = ModelRequested("pilot", "key", start.trial, "small", 1)
    append(prompted, start, request, request)  # a kill cut off the first
    assert [row["outcome"] for row in follow().ask("failed_or_retried_calls")] == ["in flight"] * 2
    append(prompted, ModelFailed("pilot", "key", start.trial, "small", "timeout", None, 2**70))
    server.script = in_turn(Raw(429, b"Slow down.", {"Retry-After": "0"}), then=server.script)
    seen = follow("run", "pilot")
    found = [(r["attempt"], r["outcome"], r["status"]) for r in seen.ask("failed_or_retried_calls")]
    assert found == [
        *((1, "in flight", None), (1, "failed", None), (1, "failed", 429), (2, "replied", None))
    ]
    replied = "SELECT count(*), sum(input_tokens) FROM calls WHERE outcome = 'replied'"
    assert seen.rows(replied) == [(32, 320)]
    error = "SELECT content FROM calls JOIN blobs ON ref = reply WHERE status = 429"
    assert "Slow down." in seen.rows(error)[0][0]
    unused = "SELECT 1 FROM calls WHERE finish NOT NULL AND answer NOT IN (SELECT used FROM uses)"
    assert seen.rows(unused) == []


def test_what_gates_accepted_wrongly_is_found_in_the_recorded_study(tables):
    seen = tables(SLICE)
    with ledger.open(SLICE) as log:
        stages = verify(log).history.stages.values()
    metrics = {o.seq: o.record.metrics for stage in stages for o in stage.outcomes.values()}
    by_gates = {seq: m["accepted_wrong"] for seq, m in metrics.items() if m.get("accepted_wrong")}
    repairs = {seq: m["silent"] for seq, m in metrics.items() if m.get("fa") is True}
    assert by_gates
    assert repairs
    found = seen.ask("wrong_procedures_released")
    assert {row["finished"]: row["accepted_wrong"] for row in found} == by_gates
    assert {row["finished"]: row["silent"] for row in seen.ask("wrong_repairs_released")} == repairs
    assert seen.rows("PRAGMA foreign_key_check") == []


def test_runs_and_findings_are_those_that_the_analysis_counts(tables):
    with ledger.open(AGENTS) as log:
        history = verify(log).history
        expected = {
            (run.event, run.name, label_of(run, "model"), label_of(run, "tier"), mode, found.status)
            for run in [*runs_of(history.stage("agents")), *observed_runs(history)]
            for mode, found in run.findings.items()
        }
    sql = "SELECT event, name, model, tier, mode, status FROM runs JOIN findings ON run = event"
    assert len(expected) == 1800
    assert set(tables(AGENTS).rows(sql)) == expected


def test_sealed_items_stay_sealed_on_the_machine_that_has_their_key(study, tables):
    withhold_items(study, None)
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", status=None)
    seen = tables(study.folder)
    assert MARKER.encode() not in seen.on_disk()
    sealed = "SELECT DISTINCT state, content, bytes FROM blobs WHERE ref LIKE 'sealed:%'"
    assert seen.rows(sealed) == [("sealed", None, None)]


def test_odd_events_are_stored_and_long_text_says_that_it_is_cut(study, tables):
    study.ledger("freeze", "design.toml")
    start, _ = first_trial(study)
    metrics = {"score": 10**30, "a\0b": None}
    append(study, start, records.TrialFinished("pilot", start.trial, "completed", metrics))
    blobs = {"input": Blob.of(b"\xed\xa0\x80\0"), "observation": Blob.of(b"\xff")}
    append(study, records.Executed("pilot", "key", "python", "none", -(2**80)), blobs=blobs)
    append(study, records.FlagRaised("a\0", "b", "pilot", version=2**64, steps=[2**64]))
    with ledger.open(study.folder) as log:
        log.append_many([("lab.a", {"stage": "pilot", "trial": []}), ("lab.b", "x" * 2**21)])
        log.writer.append(Draft("lab.c", b"1e999", blobs={"file": Blob.of(b"mine")}))
    seen = tables(study.folder)
    assert seen.rows("SELECT metric, value FROM metrics") == [("a\\0b", None), ("score", 1e30)]
    assert seen.rows("SELECT input, exit, ms FROM executions") == [("\\ud800\\0", None, -(2.0**80))]
    own, long, odd = seen.rows("SELECT stage, trial, data FROM events WHERE type LIKE 'lab.%'")
    assert (own[:2], odd[2]) == ((None, None), "1e999")
    assert long[2][LONGEST_TEXT:] == "\n(cut here: the log has 2,097,154 characters)"
    assert seen.rows("SELECT content, state FROM blobs WHERE role = 'file'") == [("mine", "public")]


def test_a_long_trajectory_stays_whole(study, tables):
    study.write("a.json", json.dumps(log_of(*["ls"] * 30, result="é" * 50_000)))
    study.ledger("classify", "a.json", "--record")
    ((text,),) = tables(study.folder).rows("SELECT content FROM blobs WHERE role = 'trajectory'")
    assert len(text) > LONGEST_TEXT
    assert len(json.loads(text)["steps"]) == 30


def test_catching_up_reads_no_earlier_event(finished, tables):
    with ledger.open(finished.folder) as log:
        verifier, seen = Verifier(before := log.verify(), None, None), tables()
        seen.projection.update(verifier.check(before))
        log.append("lab.note", {})
        study = verifier.check(log.verify(since=before))
        with finished.database() as db:
            db.execute("UPDATE events SET body = body || ' ' WHERE seq < ?", [before.size])
        seen.projection.update(study)
        assert seen.rows("SELECT count(*) FROM events") == [(before.size + 1,)]


def test_a_reader_sees_all_of_an_update_or_none(finished, tables):
    seen = tables(finished.folder)
    before = seen.all()
    with ledger.open(finished.folder) as log:
        log.append_many([("lab.note", n) for n in range(3000)])
        study = verify(log)
        with finished.database() as db:
            db.execute("UPDATE events SET body = body || ' ' WHERE seq = 3000")
        with pytest.raises(VerificationError):
            seen.projection.update(study)
    assert seen.all() == before


ENDLESS = "WITH RECURSIVE n(seq) AS (SELECT 0 UNION ALL SELECT seq FROM n) SELECT seq"
# The damage, and whether any event can still be shown.
DAMAGE = {
    "UPDATE events SET body = x'ff00' WHERE seq = 2": True,
    """UPDATE events SET body = replace(body, '"pilot"', '[1e999]')""": True,
    """UPDATE events SET body = replace(body, '"pilot"', '{}')""": True,
    "UPDATE events SET seq = -5 WHERE seq = 2": True,
    "ALTER TABLE events RENAME TO e; CREATE TABLE events AS"
    " SELECT iif(seq = 2, 0.5, seq / 2) AS seq, NULL AS body, hash FROM e": True,
    "ALTER TABLE events RENAME TO e; CREATE TABLE events AS"
    " SELECT CAST(seq AS TEXT) AS seq, body, hash FROM e": False,
    "DROP TABLE events": False,
    f"DROP TABLE events; CREATE VIEW events AS {ENDLESS}, '' AS body, '' AS hash FROM n": False,
}


@pytest.mark.parametrize("damage", DAMAGE, ids=range(len(DAMAGE)))
def test_only_problems_and_raw_events_are_left_of_a_damaged_log(study, tables, damage):
    study.ledger("freeze", "design.toml")
    append(study, *first_trial(study))
    seen = tables(study.folder)
    with closing(sqlite3.connect(study / "ledger.db")) as db:
        for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type='trigger'").fetchall():
            db.execute(f"DROP TRIGGER {name}")
        db.executescript(damage)
    with ledger.open(study.folder) as log:
        with pytest.raises(VerificationError) as caught:
            verify(log)
        seen.projection.withhold(log, caught.value)
    seen.projection.write_hypotheses([])
    assert seen.names() == {"verification", "events"}
    assert seen.rows("SELECT DISTINCT finding FROM verification") == [("problem",)]
    assert bool(seen.rows("SELECT 1 FROM events")) == DAMAGE[damage]
    assert ("cannot be shown" in str(seen.all()["verification"])) != DAMAGE[damage]
