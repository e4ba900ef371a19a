"""Kills and full disks, which strace injects at chosen system calls of a forked child."""

import ctypes
import itertools
import multiprocessing
import os
import random
import re
import signal
import subprocess
import sys
from collections import Counter
from contextlib import suppress

import pytest

import ledger
from ledger import writer
from ledger.stages.events.log import StudyLog
from ledger.stages.freeze import authoring
from tests.study import DESIGN, ITEMS, TRIAL, Study, program

KILL_POINTS = int(os.environ.get("LEDGER_KILL_POINTS", "15"))
NEED_SPACE = ["write", "pwrite64", "fsync", "fdatasync", "ftruncate", "mkdir", "mkdirat"]
CALLS = [*NEED_SPACE, "rename", "renameat", "renameat2", "unlink", "unlinkat", "flock"]
MARK = "getppid"  # a call that nothing else makes, to part the steps in a trace
PR_SET_PTRACER = 0x59616D61
REFUSED = 3
FORK = multiprocessing.get_context("fork")  # a new interpreter for each point would take a second

STEPS = ["init", "append", "append", "freeze", "rotate", "append", "close"]
# What the log holds once each step has returned: an event's type, or a note's number.
HELD = list(
    itertools.accumulate(
        [
            ["ledger.created"],
            [0],
            list(range(1, 21)),
            ["ledger.stage.frozen"],
            ["ledger.key.rotated"],
            [21],
            [],
        ],
        initial=[],
    )
)


def life(folder):
    """A study from its start, yielding as each of STEPS returns."""
    ledger.init(folder).close()
    with StudyLog.open(folder) as log:
        yield
        log.append("lab.note", {"n": 0})
        yield
        log.append_many([("lab.note", {"n": n, "text": "x" * 2000}) for n in range(1, 21)])
        yield
        authoring.freeze(log, folder / "design.toml")
        yield
        log.writer.rotate_key()
        yield
        log.append("lab.note", {"n": 21})
        yield
    yield


def live(folder, done):
    for _ in life(folder):
        done.value += 1
        os.getppid()


def unstarted(folder):
    study = Study(folder)
    files = {"design.toml": DESIGN, "plan.md": "A plan.", "items.csv": ITEMS, "trial.py": TRIAL}
    for name, text in files.items():
        study.write(name, text)
    return study


def traced(work, study, *faults):
    """Run `work` in a child. Gives its exit status, its count of things done, and its trace."""
    strace, trace = program("strace"), study.folder.with_suffix(".trace")
    done, attached = FORK.RawValue("i"), FORK.Event()
    ready = FORK.Event()

    def child():
        # Where only ancestors may trace, this lets the test's own strace attach.
        ctypes.CDLL(None).prctl(PR_SET_PTRACER, ctypes.c_ulong(os.getppid()), 0, 0, 0)
        writer._REMEMBER_SECONDS = 1e9  # the same calls in every run, however slow
        ready.set()
        attached.wait()
        try:
            work(study.folder, done)
        except ledger.StorageError:
            os._exit(REFUSED)
        except OSError as error:  # the command line reports these as it does ours
            os._exit(REFUSED if f"{os.sep}frozen" in str(error.filename) else 1)
        os._exit(0)

    process = FORK.Process(target=child, daemon=True)
    process.start()
    ready.wait()
    calls = ",".join(f"?{call}" for call in (*CALLS, MARK))
    command = [strace, "-p", str(process.pid), "-o", trace, f"-etrace={calls}"]
    command += [f"-einject=?{fault}" for fault in faults]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as tracer:
        first = tracer.stderr.readline()
        attached.set()
        process.join()
    assert "attached" in first, first
    return process.exitcode, done.value, trace.read_text()


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    """The step and the name of each file-system call in an undisturbed life."""
    if sys.platform != "linux":
        pytest.skip("strace runs only on Linux")
    folder = tmp_path_factory.mktemp("undisturbed")
    list(life(unstarted(folder / "imports").folder))
    status, done, trace = traced(live, unstarted(folder / "study"))
    assert (status, done) == (0, len(STEPS))
    parts = zip(STEPS, trace.split(MARK), strict=False)
    return [(step, call) for step, part in parts for call in re.findall(r"^(\w+)\(", part, re.M)]


def points(calls, among):
    """Places in `calls`, none twice, in a seeded order that takes the steps in turn."""
    steps = {step: [] for step in STEPS}
    for place, (step, call) in enumerate(calls):
        if call in among:
            steps[step].append(place)
    for places in steps.values():
        random.Random(3).shuffle(places)
    return [p for turn in itertools.zip_longest(*steps.values()) for p in turn if p is not None]


def held(study):
    return [event.data["n"] if event.type == "lab.note" else event.type for event in study.events()]


def assert_nothing_is_lost(study, done):
    # The step that was cut short is there whole or not at all.
    found = held(study) if (study / "ledger.db").exists() else []
    assert found in HELD[done : done + 2]
    with ledger.init(study.folder) as log:
        log.append("lab.note", {"n": 99})
    assert held(study) == [*(found or HELD[1]), 99]
    study.ledger("verify")
    study.ledger("freeze", "design.toml")
    assert "frozen/ agrees with the log on 1 freeze." in study.ledger("verify").out


@pytest.mark.parametrize("number", range(KILL_POINTS))
def test_a_kill_loses_no_acknowledged_event(calls, tmp_path, number):
    place = points(calls, CALLS)[number]
    step, call = calls[place]
    nth = sum(name == call for _, name in calls[: place + 1])
    study = unstarted(tmp_path / "study")
    status, done, _ = traced(live, study, f"{call}:signal=KILL:when={nth}")
    assert status == -signal.SIGKILL, (step, call, nth)
    assert_nothing_is_lost(study, done)


@pytest.mark.parametrize("number", range(int(os.environ.get("LEDGER_FULL_POINTS", "10"))))
def test_a_disk_that_fills_loses_no_acknowledged_event(calls, tmp_path, number):
    before = Counter(call for _, call in calls[: points(calls, NEED_SPACE)[number]])
    faults = [f"{call}:error=ENOSPC:when={before[call] + 1}+" for call in NEED_SPACE]
    study = unstarted(tmp_path / "study")
    status, done, trace = traced(live, study, *faults)
    assert "ENOSPC" in trace
    assert status == (0 if done == len(STEPS) else REFUSED)
    assert_nothing_is_lost(study, done)


@pytest.mark.parametrize("call", ["pwrite64", "fdatasync,fsync"])
def test_an_open_log_goes_on_when_space_returns(study, call):
    def persist(folder, refusals):
        with ledger.open(folder) as log:
            for n in range(20):
                while True:
                    with suppress(ledger.StorageError):
                        log.append("lab.note", {"n": n}, key=str(n))
                        break
                    refusals.value += 1

    status, refusals, _ = traced(persist, study, f"{call}:error=ENOSPC:when=15..17")
    assert (status, refusals > 0) == (0, True)
    assert held(study)[1:] == list(range(20))


# SQLite writes with pwrite64, so these faults reach only the key folder.
@pytest.mark.parametrize(
    "fault", ["write:error=ENOSPC", "rename,?renameat,?renameat2,?unlink,?unlinkat:error=EROFS"]
)
def test_an_unwritable_key_folder_refuses_a_rotation_but_no_append(study, fault):
    def work(folder, done):
        with ledger.open(folder) as log:
            log.append("lab.note", {"n": 0})
            with pytest.raises(ledger.StorageError, match=r"cannot write .*secrets\.json"):
                log.writer.rotate_key()
            log.append("lab.note", {"n": 1})

    assert traced(work, study, fault)[0] == 0
    assert held(study)[1:] == [0, 1]
    study.ledger("key", "rotate")


@pytest.mark.parametrize("call", ["write", "mkdir,?mkdirat"])
def test_no_log_is_started_whose_key_could_not_be_saved(tmp_path, call):
    study = unstarted(tmp_path / "study")
    assert traced(live, study, f"{call}:error=ENOSPC")[:2] == (REFUSED, 0)
    assert not (study / "ledger.db").exists()
    assert_nothing_is_lost(study, 0)
