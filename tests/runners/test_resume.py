"""Stopping a run at any point loses no trial, repeats no finished one, and leaves nothing."""

import fcntl
import os
import signal
import time

import pytest

# The third trial stalls, once. It and its child hold a lock for as long as either lives.
STALLING = """
    import fcntl, os, subprocess, time
    from pathlib import Path
    here = Path(os.environ["SIGNALS"])
    held = open(here / "alive", "w")
    fcntl.flock(held, fcntl.LOCK_SH)

    def run(item, condition, trial):
        with open(here / "calls", "a") as calls:
            print(trial.id, file=calls)
        if len((here / "calls").read_text().split()) == 3:
            subprocess.Popen(["sleep", "60"], stdout=held)
            (here / "stalled").touch()
            while not (here / "go").exists():
                time.sleep(0.02)
        return {"score": 1}
"""


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_free(path):
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
    return True


@pytest.fixture
def stalled(study, tmp_path, monkeypatch):
    """A real `ledger run` of six trials, in the middle of its third."""
    monkeypatch.setenv("SIGNALS", str(tmp_path))
    (tmp_path / "temp").mkdir()
    study.write("trial.py", STALLING)
    study.write("items.csv", "id,topic\na,x\nb,y\nc,z\n")
    study.ledger("freeze", "design.toml")
    options = {
        "env": os.environ | {"TMPDIR": str(tmp_path / "temp")},
        # A background job inherits an ignored SIGINT, which a terminal's would not.
        "preexec_fn": lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    }
    with study.start("run", "pilot", "--workers", 1, **options) as process:
        try:
            wait_until((tmp_path / "stalled").exists)
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("stop", "status", "stops"),
    [(signal.SIGINT, 1, ["interrupted", "finished"]), (signal.SIGKILL, -9, ["finished"])],
)
def test_a_stopped_run_resumes(study, stalled, tmp_path, stop, status, stops):
    assert not is_free(tmp_path / "alive")
    stalled.send_signal(stop)
    assert "Traceback" not in stalled.communicate()[1]
    assert stalled.returncode == status
    wait_until(lambda: is_free(tmp_path / "alive") and not os.listdir(tmp_path / "temp"))
    analysis = study.ledger("analyze", "pilot", "--json", status=None).json
    assert analysis["trials"].items() >= {"completed": 2, "failed": 0, "missing": 4}.items()
    assert analysis["hypotheses"][0]["decision"] == "incomplete"

    assert "Restarting 1" in study.ledger("run", "pilot", "--workers", 1).err
    calls = (tmp_path / "calls").read_text().split()
    assert (len(calls), calls[2]) == (7, calls[3])
    finished = [event.data["trial"] for event in study.events("ledger.trial.finished")]
    assert sorted(finished) == sorted(set(calls))
    assert study.analysis()["trials"].items() >= {"completed": 6, "restarted": 1}.items()
    assert [event.data["why"] for event in study.events("ledger.run.stopped")] == stops


def test_a_second_run_is_refused_while_the_first_goes_on(study, stalled, tmp_path):
    refused = study.ledger("run", "pilot", status=None)
    assert refused.status != 0
    assert "pilot" in refused.err
    (tmp_path / "go").touch()
    stalled.communicate()
    assert stalled.returncode == 0
    study.ledger("run", "pilot")
    assert len((tmp_path / "calls").read_text().split()) == 6
    assert len(study.events("ledger.run.started")) == 1
