"""Calls that go wrong: retries, outages, budgets, kills and keys."""

import email.utils
import json
import threading
import time

import pytest

import ledger
from ledger.runners.engine.journal import Journal
from ledger.runners.models import retries
from tests.model_server import Raw, in_turn, openai_reply

KEY = "sk-test/0123456789abcdefghijklmnopqrstuvwxyz"


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_BACKOFF", 0.001)


def freeze(study, *settings, items=16, budget=None):
    lines = (study / "items.csv").read_text().splitlines(keepends=True)
    study.write("items.csv", "".join(lines[: items + 1]))
    study.edit("design.toml", "[models.small]\n", "\n".join(["[models.small]", *settings, ""]))
    if budget:
        study.edit("design.toml", "[[hypotheses]]", f"[budget]\n{budget}\n[[hypotheses]]")
    study.ledger("freeze", "design.toml")


def counts(study):
    trials = study.analysis()["trials"]
    return trials["completed"], trials["failed"], trials["missing"]


def blobs(study, type, name):
    with ledger.open(study.folder) as log:
        verified = log.verify()
        return [verified.blob(e.blobs[name]) for e in verified.events() if e.type == type]


def test_each_failed_attempt_is_recorded_and_tried_again(prompted, server):
    faults = [
        (Raw(429, b"slow down"), "rate limited", 429),
        (Raw(500, b"oops"), "server error", 500),
        (Raw(529, b"busy"), "overloaded", 529),
        (Raw(400, b"again", {"x-should-retry": "true"}), "server error", 400),
        (Raw(None), "dropped", None),
        (Raw(200, b'{"cho', {"Content-Length": 99}), "dropped", None),
        (Raw(200, b"<html>\xff"), "malformed", 200),
        (Raw(200, {"choices": []}), "malformed", 200),
    ]
    server.script = in_turn(*(raw for raw, *_ in faults), then=server.script)
    freeze(prompted, "retries = 8", "concurrency = 1", items=4)
    prompted.ledger("run", "pilot")
    failed = [(e.data["cause"], e.data["status"]) for e in prompted.events("ledger.model.failed")]
    assert failed == [fault[1:] for fault in faults]
    attempts = [event.data["attempt"] for event in prompted.events("ledger.model.requested")]
    assert attempts == [*range(1, 10), *[1] * 7]
    errors = blobs(prompted, "ledger.model.failed", "error")
    assert (errors[0], errors[6]) == (b"slow down", b"<html>\xff")
    assert (counts(prompted), prompted.analysis()["models"][0]["retries"]) == ((8, 0, 0), 8)


def test_a_silent_server_times_out(prompted, server):
    over = threading.Event()
    server.script = lambda seen: over.wait() and "late"
    freeze(prompted, "timeout = 0.2", "retries = 1", items=2)
    prompted.ledger("run", "pilot", "--patience", 0.1, status=1)
    over.set()
    assert prompted.analysis()["models"][0]["errors"] == {"timeout": 8}
    assert counts(prompted) == (0, 0, 4)


@pytest.mark.parametrize(
    ("headers", "seconds"),
    [
        ({"Retry-After": 7}, 7),
        ({"Retry-After": 7, "retry-after-ms": 6500}, 6.5),
        ({"Retry-After": email.utils.formatdate(1_000_000_090, usegmt=True)}, 90),
        ({"Retry-After": "soon"}, pytest.approx(0.001, rel=0.3)),
    ],
)
def test_retry_after_is_honoured(prompted, server, monkeypatch, headers, seconds):
    class Clock:
        waits = []

        def monotonic():
            return sum(Clock.waits)

        def time():
            return 1_000_000_000

    monkeypatch.setattr(retries, "time", Clock)
    monkeypatch.setattr("ledger.runners.models.failures.time", Clock)
    monkeypatch.setattr(Journal, "pause", lambda self, wait: Clock.waits.append(wait))
    server.script = in_turn(Raw(429, b"", headers), then=server.script)
    freeze(prompted, "concurrency = 1", items=2)
    prompted.ledger("run", "pilot")
    assert Clock.waits == [seconds]


def test_a_request_is_in_the_log_when_it_arrives(prompted, server):
    def script(seen):
        last = blobs(prompted, "ledger.model.requested", "request")[len(server.seen) - 1]
        return "logged" if json.loads(last) == seen.body else "not logged"

    server.script = script
    freeze(prompted, "concurrency = 1", "retries = 0", items=2)
    prompted.ledger("run", "pilot")
    replies = blobs(prompted, "ledger.model.replied", "reply")
    assert list(map(json.loads, replies)) == [openai_reply("logged")] * 4


@pytest.mark.parametrize(
    ("answer", "message", "requests"),
    [
        (Raw(401, b"bad key"), "key refused", 1),
        (Raw(404), "no such model", 1),
        (Raw(429, {"error": {"code": "insufficient_quota"}}), "out of credit", 1),
        (Raw(429, b"", {"Retry-After": 86400}), "wait 86,400 seconds", 1),
        (Raw(429, b"", {"x-should-retry": "false"}), "rate limited", 1),
        (Raw(503), "overloaded", 4),  # a second trial shows that the first is not at fault
        (Raw(500), "--patience SECONDS waits longer", 4),
        (Raw(400), "8 calls in a row", 8),
    ],
)
def test_a_fault_of_every_call_stops_the_run_and_fails_no_trial(
    prompted, server, answer, message, requests
):
    healthy = server.script
    server.script = in_turn("?", then=lambda seen: answer)
    freeze(prompted, "concurrency = 1", "retries = 1", items=6)
    assert message in prompted.ledger("run", "pilot", "--patience", 0, status=1).err
    assert (len(server.seen), counts(prompted)) == (1 + requests, (1, 0, 11))
    server.script = healthy
    prompted.ledger("run", "pilot")
    assert (len(server.seen), counts(prompted)) == (12 + requests, (12, 0, 0))


def test_an_outage_near_the_end_fails_no_trial(prompted, server):
    server.script = in_turn(*"?????", then=lambda seen: Raw(502))
    freeze(prompted, "concurrency = 1", "retries = 0", items=4)
    for _ in range(2):
        assert "got through" in prompted.ledger("run", "pilot", "--patience", 0, status=1).err
    assert counts(prompted) == (5, 0, 3)
    prompted.ledger("run", "pilot", "--keep-going", status=None)
    assert counts(prompted) == (5, 3, 0)


def test_an_unreachable_server_stops_the_run_at_once(prompted, server):
    freeze(prompted, "concurrency = 1")
    server.stop()
    assert "unreachable" in prompted.ledger("run", "pilot", status=1).err
    assert (len(prompted.events("ledger.model.requested")), counts(prompted)) == (1, (0, 0, 32))


@pytest.mark.parametrize(
    ("answer", "attempts"),
    [(Raw(400), 1), (Raw(500), 5), (Raw(500, b"", {"x-should-retry": "false"}), 1)],
)
def test_one_bad_request_fails_only_its_trial(prompted, server, answer, attempts):
    server.script = lambda seen: answer if seen.prompt == server.seen[0].prompt else "?"
    freeze(prompted, "retries = 2", "concurrency = 1", items=4)
    prompted.ledger("run", "pilot", status=None)
    assert (len(server.seen), counts(prompted)) == (7 + attempts, (7, 1, 0))
    assert prompted.ledger("replay", "pilot", "--json").json["trials"] == 8


def test_concurrency_is_reached_and_never_passed(prompted, server):
    together, inside, most = threading.Barrier(3, timeout=20), [], []

    def script(seen):
        inside.append(seen)
        together.wait()
        time.sleep(0.02)  # room for a fourth to come in
        most.append(len(inside))
        inside.pop()
        return "?"

    server.script = script
    freeze(prompted, "concurrency = 3", items=6)
    prompted.ledger("run", "pilot", "--workers", 12)
    assert max(most) == 3


# A reply costs 13 tokens, and the first request gets none.
@pytest.mark.parametrize(
    ("budget", "requests"), [("calls = 5", 5), ("tokens = 30", 3), ("tokens = 40", 5)]
)
def test_a_budget_holds_across_runs_until_it_is_amended(prompted, server, budget, requests):
    server.script = in_turn(Raw(500), then=server.script)
    freeze(prompted, "concurrency = 1", items=4, budget=budget)
    for _ in range(2):
        assert "is spent" in prompted.ledger("run", "pilot", status=1).err
        assert len(server.seen) == requests
    prompted.edit("design.toml", budget, budget + "00")
    prompted.ledger("amend", "design.toml", "--reason", "more money")
    prompted.ledger("run", "pilot")
    assert (len(server.seen), counts(prompted)) == (9, (8, 0, 0))


@pytest.mark.parametrize("calls", [7, 16, 31])
def test_a_stop_for_budget_leaves_whole_items_however_many_calls_run_at_once(prompted, calls):
    freeze(prompted, "concurrency = 8", budget=f"calls = {calls}")
    prompted.ledger("run", "pilot", status=1)
    analysis = prompted.analysis()
    assert [arm["completed"] for arm in analysis["arms"]] == [calls // 2] * 2
    (result,) = analysis["hypotheses"]
    assert (result["items"], result["decision"]) == (calls // 2, "incomplete")
    assert "budget_stop" in [caveat["code"] for caveat in result["caveat_details"]]


def test_a_wave_that_begins_with_a_half_done_item_still_fits_the_budget(prompted):
    prompted.edit("design.toml", "repeats = 1", "repeats = 4")
    freeze(prompted, "concurrency = 1", budget="calls = 7")  # one short of an item
    prompted.ledger("run", "pilot", status=1)
    prompted.edit("design.toml", "calls = 7", "calls = 32")
    prompted.ledger("amend", "design.toml", "--reason", "more money")
    prompted.ledger("run", "pilot", status=1)
    rows = prompted.ledger("trials", "pilot", "--json").json["trials"]
    done = [row["item"] for row in rows if row["status"] == "completed"]
    assert (len(done), len(set(done))) == (32, 4)


def test_a_token_budget_stops_when_the_server_counts_no_tokens(prompted, server):
    server.script = lambda seen: openai_reply("?") | {"usage": None}
    freeze(prompted, "concurrency = 1", budget="tokens = 1000")
    assert "no token counts" in prompted.ledger("run", "pilot", status=1).err
    assert (len(server.seen), prompted.analysis()["models"][0]["input_tokens"]) == (1, None)


def test_resume_after_a_kill_pays_only_for_the_request_in_flight(prompted, server):
    arrived, over = threading.Event(), threading.Event()

    def script(seen):
        if len(server.seen) == 4:
            arrived.set()
            over.wait()
        return "?"

    server.script = script
    freeze(prompted, "concurrency = 1", items=4)
    with prompted.start("run", "pilot") as process:
        assert arrived.wait(60)
        process.kill()
    over.set()
    assert "in flight by an earlier run: 1." in prompted.ledger("run", "pilot").err
    prompts = [seen.prompt for seen in server.seen]
    assert (len(prompts), len(set(prompts)), prompts[3]) == (9, 8, prompts[4])
    assert (prompted.analysis()["models"][0]["in_flight"], counts(prompted)) == (1, (8, 0, 0))


def test_a_missing_key_is_named_before_any_trial(prompted):
    freeze(prompted, 'api_key_env = "SCRIPTED_KEY"')
    assert "SCRIPTED_KEY" in prompted.ledger("run", "pilot", status=2).err
    assert prompted.events("ledger.trial.started") == []


def test_replay_needs_no_server_and_no_key(prompted, server, monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", KEY)
    freeze(prompted, 'api_key_env = "SCRIPTED_KEY"', items=2)
    prompted.ledger("run", "pilot")
    server.stop()
    monkeypatch.delenv("SCRIPTED_KEY")
    assert prompted.ledger("replay", "pilot", "--json").json["trials"] == 4


def test_a_key_is_in_no_byte_of_the_study(prompted, server, monkeypatch):
    monkeypatch.setenv("SCRIPTED_KEY", KEY)
    scorer = """\
    import os

    def score(reply, item, condition, trial):
        key = os.environ["SCRIPTED_KEY"]
        trial.ask(f"is {key} mine?")
        print(key + "." * (65536 - 30))  # the output's last 64 KiB start inside the key
        if item["id"] == "q0":
            raise ValueError(key)
        return "." * 165 + key if item["id"] == "q1" else {"score": 1, "note": key, key: 1}
    """
    prompted.write("own.py", scorer)
    prompted.edit("design.toml", '"exact"', '"own.py:score"')
    escaped = KEY.replace("/", "\\/").encode()
    echoes = Raw(401, escaped), Raw(500, {"error": KEY}), Raw(200, KEY.encode())
    server.script = in_turn(*echoes, then=lambda seen: openai_reply(KEY) | {"model": KEY})
    freeze(prompted, 'api_key_env = "SCRIPTED_KEY"', "concurrency = 1", items=3)
    said = [prompted.ledger("run", "pilot", status=None).err for _ in range(2)]
    assert server.seen[0].headers["authorization"] == f"Bearer {KEY}"
    assert counts(prompted) == (2, 4, 0)
    stored = [path.read_bytes() for path in prompted.folder.rglob("*") if path.is_file()]
    with ledger.open(prompted.folder) as log:
        verified = log.verify()
        stored += [verified.blob(ref) for e in verified.events() for ref in e.blobs.values()]
    everything = b"".join(stored) + "".join(said).encode()
    assert b"[key]" in everything
    assert [n for n in range(len(KEY) - 11) if KEY[n : n + 12].encode() in everything] == []
