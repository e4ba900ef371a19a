"""An outage of a model's server fails no trial, and a call that is at fault itself still does."""

import threading
import time

import pytest

import ledger
from ledger.api.progress import Countdown
from ledger.runners.engine import health
from ledger.runners.models import retries
from tests.model_server import Raw, in_turn
from tests.outages import refusing
from tests.runners.test_ask import freeze as freeze_function
from tests.runners.test_model_calls import counts, freeze


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(retries, "_FIRST_BACKOFF", 0.001)
    monkeypatch.setattr(health, "_SHORTEST_PAUSE", 0.005)
    monkeypatch.setattr(health, "_LONGEST_PAUSE", 0.005)


@pytest.mark.parametrize("concurrency", [1, 4])
@pytest.mark.parametrize(
    ("before", "fault", "length"),
    [
        (3, Raw(502), 5),  # it ends just as one call's retries run out
        (3, Raw(502), 20),  # and as those of four do
        (0, Raw(None), 21),
        (11, Raw(502), 12),  # only the last call meets it
        (3, Raw(429), 30),
    ],
)
def test_an_outage_is_waited_out(prompted, server, concurrency, before, fault, length):
    server.script = in_turn(*"?" * before, *[fault] * length, then=server.script)
    freeze(prompted, f"concurrency = {concurrency}", items=6)
    assert "Trying again in" in prompted.ledger("run", "pilot").err
    assert (counts(prompted), len(server.seen)) == ((12, 0, 0), 12 + length)


def test_a_server_that_has_answered_may_restart(prompted, server):
    arrived = threading.Event()

    def restart():
        arrived.wait(60)
        with refusing(server):
            down.set()
            while len(prompted.events("ledger.model.failed")) < 3:
                time.sleep(0.02)

    down = threading.Event()
    server.script = lambda seen: arrived.set() or (down.wait(60) and "?")
    freeze(prompted, "concurrency = 1", "retries = 0", items=2)
    threading.Thread(target=restart, daemon=True).start()
    prompted.ledger("run", "pilot")
    causes = {event.data["cause"] for event in prompted.events("ledger.model.failed")}
    assert (counts(prompted), causes) == ((4, 0, 0), {"unreachable"})


@pytest.mark.parametrize("answered", [0, 3, 7])
def test_a_server_that_stays_down_leaves_even_a_lone_trial_pending(prompted, server, answered):
    server.script = in_turn(*"?" * answered, then=lambda seen: Raw(502))
    freeze(prompted, "concurrency = 1", items=4)
    with ledger.Study(prompted.folder) as study, pytest.raises(ledger.StoppedError) as stop:
        study.run("pilot", patience=0.2)
    assert "--patience SECONDS waits longer" in str(stop.value)
    assert counts(prompted) == (answered, 0, 8 - answered)


@pytest.mark.parametrize("concurrency", [1, 4])
def test_calls_that_fail_while_their_neighbours_succeed_fail(prompted, server, concurrency):
    def script(seen):
        at_fault = list(dict.fromkeys(each.prompt for each in server.seen))[:2]
        return Raw(500, b"cannot parse this") if seen.prompt in at_fault else "?"

    server.script = script
    freeze(prompted, f"concurrency = {concurrency}")
    assert "cannot parse this" in prompted.ledger("run", "pilot").err
    assert (counts(prompted), prompted.analysis()["trials"]["causes"]) == ((30, 2, 0), {"model": 2})
    prompted.ledger("replay", "pilot")


def test_a_failing_call_with_one_neighbour_left_fails_once_it_has_waited(prompted, server):
    server.script = lambda seen: Raw(500) if seen.prompt == server.seen[0].prompt else "?"
    freeze(prompted, "concurrency = 1", items=1)
    prompted.ledger("run", "pilot", "--patience", 0.2)
    assert counts(prompted) == (1, 1, 0)
    assert prompted.analysis()["trials"]["restarted"] == 1


def test_a_rate_limit_on_one_call_never_fails_it(prompted, server):
    server.script = lambda seen: Raw(429) if seen.prompt == server.seen[0].prompt else "?"
    freeze(prompted, "concurrency = 1", items=4)
    prompted.ledger("run", "pilot", "--patience", 0.2, "--keep-going", status=1)
    assert counts(prompted) == (7, 0, 1)


def test_a_function_that_catches_errors_never_sees_an_outage(study, server):
    code = """\
    def run(item, condition, trial):
        try:
            return {"score": len(trial.ask("First").text + trial.ask("Second").text)}
        except Exception:
            return {"score": 0}
    """
    freeze_function(study, server, code)
    server.script = in_turn("OK", *[Raw(502)] * 25, then=server.script)
    study.ledger("run", "pilot")
    scores = [row["score"] for row in study.ledger("trials", "pilot", "--json").json["trials"]]
    assert (scores, len(server.seen)) == ([4] * 4, 8 + 25)


@pytest.mark.parametrize("seconds", ["-1", "nan"])
def test_patience_is_a_number_of_seconds(prompted, seconds):
    freeze(prompted)
    assert (
        "--patience takes" in prompted.ledger("run", "pilot", "--patience", seconds, status=2).err
    )


def test_the_countdown_runs_down_and_then_goes(monkeypatch):
    countdown, shown = Countdown(), []
    monkeypatch.setattr("ledger.api.progress.time", time := type("Clock", (), {}))
    time.monotonic = lambda: 0
    countdown.extend("rate limited", 9)
    countdown.extend("dropped", 1)
    for now in 0, 6.5, 9:
        time.monotonic = lambda now=now: now
        shown.append(str(countdown))
    assert shown == ["Trying again in 9 s: rate limited", "Trying again in 3 s: rate limited", ""]
