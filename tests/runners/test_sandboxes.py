"""One contract for every sandbox, and what the isolating ones keep from a program."""

import json
import shutil
import socket
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from ledger import LedgerError
from ledger.runners.engine.runner import RunOptions
from ledger.runners.runtimes.pool import Pool
from ledger.runners.sandboxes.channel import WorkerError
from ledger.runners.sandboxes.choose import choose
from ledger.runners.sandboxes.sandbox import Command
from ledger.stages.design.runtimes import Lock
from ledger.stages.events.effects import Job, Observation
from tests.docker_engine import IMAGE
from tests.repair_study import TASK
from tests.study import MIGRATION, ROOT, program

PYTHON, NODE, SQLITE = "python=3.9.23", "node=24.16.0", "sqlite=3.53.4"
every = pytest.mark.parametrize("sandbox", ["process", "bubblewrap", "docker"], indirect=True)
isolating = pytest.mark.parametrize("sandbox", ["bubblewrap", "docker"], indirect=True)

# Evaluates each line. It has no guard, so whatever is refused is refused by the sandbox.
EVALUATOR = """
import errno, json, os, socket, subprocess, sys, time
for line in sys.stdin:
    try:
        value = eval(line)
    except OSError as error:
        value = errno.errorcode[error.errno]
    print(json.dumps(value), flush=True)
"""
SLEEPER = "subprocess.Popen([sys.executable, '-Sc', 'import time; time.sleep(99)', {!r}]).pid"


@pytest.fixture
def sandbox(request):
    if request.param == "docker":
        request.getfixturevalue("engine")
    elif request.param == "bubblewrap":
        program("bwrap")
    return choose(request.param, IMAGE if request.param == "docker" else None)


@pytest.fixture
def shared(tmp_path):
    (folder := tmp_path / "shared").mkdir()
    (folder / "note").write_text("hello")
    for path in folder, folder / "note":
        path.chmod(0o777)  # so that only the mount can refuse a write
    return folder


@pytest.fixture
def worker(sandbox, runtimes, shared):
    argv = [str(runtimes[PYTHON] / "bin/python"), "-Bc", EVALUATOR]
    command = Command(argv, {"GIVEN": "é"}, [runtimes[PYTHON], shared])
    with ThreadPoolExecutor(1) as thread:  # a worker outlives the thread that started it
        channel = thread.submit(sandbox.start, command).result()
        thread.submit(ask, channel, "0").result()
    with closing(channel):
        yield channel


def ask(worker, expression, timeout=60):
    return json.loads(worker.ask(expression.encode() + b"\n", timeout))


def eventually(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def processes_with(word):
    return [
        p for p in psutil.process_iter(["cmdline"]) if word in " ".join(p.info["cmdline"] or [])
    ]


@every
def test_each_language_is_observed_alike(sandbox, runtimes, tmp_path):
    writes = "import sys; open('out', 'w').write(sys.stdin.read() + open('in').read()); sys.exit(3)"
    expected = [
        (
            Job(PYTHON, writes, "é".encode(), {"in": "!"}),
            Observation(3, files={"in": "!", "out": "é!"}),
        ),
        (Job(PYTHON, "while True: pass", b"", timeout=0.2), Observation("timeout")),
        (Job(NODE, "console.log(process.version)", b""), Observation(0, "v24.16.0\n")),
        (Job(SQLITE, "SELECT sqlite_version(), :input", b"7"), Observation(0, "3.53.4|7\n")),
        (Job(SQLITE, "SELECT 6 * 7", b""), Observation(0, "42\n")),
    ]
    # A runtime may lie under /tmp, which a contained worker empties.
    moved = shutil.copytree(runtimes[SQLITE], tmp_path / "sqlite", symlinks=True)
    with closing(Pool(runtimes | {SQLITE: moved}, sandbox)) as pool:
        assert [(job, pool.execute(job)) for job, _ in expected] == expected


@every
def test_a_worker_has_what_it_is_given_and_its_last_words_are_reported(worker, shared):
    assert ask(worker, f"os.environ['GIVEN'] + open('{shared}/note').read()") == "éhello"
    assert ask(worker, f"'{'ab' * 500_000}'[::-1]") == "ba" * 500_000
    assert ask(worker, "sys.stderr.write('x' * 3_000_000)") == 3_000_000
    with pytest.raises(WorkerError, match=r"ended unexpectedly\. x+farewell"):
        ask(worker, "sys.exit('farewell')")


@every
def test_a_silent_worker_is_ended_with_all_that_it_started(worker):
    ask(worker, SLEEPER.format(mark := uuid.uuid4().hex))
    eventually(lambda: processes_with(mark))
    with pytest.raises(WorkerError, match=r"did not answer within 0\.1 seconds"):
        ask(worker, "time.sleep(99)", timeout=0.1)
    eventually(lambda: not processes_with(mark))
    with pytest.raises(WorkerError, match="ended"):
        ask(worker, "1")


@every
def test_an_endless_line_is_cut_off(worker, monkeypatch):
    monkeypatch.setattr("ledger.runners.sandboxes.channel.LONGEST_LINE", 100_000)
    assert len(ask(worker, "'x' * 99_997")) == 99_997  # with its quotes and newline, the limit
    with pytest.raises(WorkerError, match="more than 100,000 bytes"):
        ask(worker, "any(os.write(1, b'x' * 4096) < 0 for _ in iter(int, 1))")


@every
def test_nothing_is_left_after_we_are_killed(sandbox, runtimes, request):
    image = IMAGE if sandbox.name == "docker" else None
    source = f"""
from pathlib import Path
from ledger.runners.runtimes.pool import Pool
from ledger.runners.sandboxes.choose import choose
from ledger.stages.events.effects import Job
pool = Pool({{{PYTHON!r}: Path({str(runtimes[PYTHON])!r})}}, choose({sandbox.name!r}, {image!r}))
pool.execute(Job({PYTHON!r}, "", b""))
print(flush=True)
pool.execute(Job({PYTHON!r}, "import time; time.sleep(99)", b"", timeout=99))
"""
    api = request.getfixturevalue("engine") if sandbox.name == "docker" else None
    with subprocess.Popen([sys.executable, "-c", source], cwd=ROOT, stdout=subprocess.PIPE) as run:
        try:
            assert run.stdout.readline()
            top = api.inspect_container(api.containers()[0])["State"]["Pid"] if api else run.pid
            time.sleep(0.2)  # for the second program to start
            started = psutil.Process(top).children(recursive=True)
        finally:
            run.kill()

    def lives(process):
        with suppress(psutil.NoSuchProcess):
            return process.status() != psutil.STATUS_ZOMBIE

    assert started
    eventually(lambda: not any(map(lives, started)))
    if api:
        eventually(lambda: not api.containers(all=True))


@isolating
def test_a_program_reaches_nothing_of_ours(worker, shared, tmp_path):
    (secret := tmp_path / "secret").write_text("ours")
    places = "/", "/dev", "/dev/shm", "/dev/mqueue", "/data", "/usr", "/tmp"
    status = "dict(line.split(':', 1) for line in open('/proc/self/status'))"
    with socket.create_server(("127.0.0.1", 0)) as listener:
        expected = {
            f"socket.socket().connect({listener.getsockname()})": "ECONNREFUSED",
            "[name for _, name in socket.if_nameindex() if name.startswith(('lo', 'e'))]": ["lo"],
            f"open('{secret}').read()": "ENOENT",
            f"open('{shared}/note', 'w').write('')": "EROFS",
            f"os.access('{shared.parent}', os.W_OK)": False,
            f"[place for place in {places} if os.access(place, os.W_OK)]": ["/tmp"],
            "os.statvfs('/tmp').f_blocks * os.statvfs('/tmp').f_frsize": 256 * 1024 * 1024,
            "sum(name.isdigit() for name in os.listdir('/proc'))": 2,  # itself, and an init
            f"[int({status}[key], 16) for key in ('CapEff', 'CapBnd', 'NoNewPrivs')]": [0, 0, 1],
            "os.getuid() > 0": True,
            "socket.gethostname()": "sandbox",
            "sorted(os.environ.keys() - {'HOME', 'HOSTNAME', 'LC_CTYPE', 'PATH', 'PWD'})": [
                "GIVEN",
                "LEDGER_CONTAINED",
            ],
        }
        assert {question: ask(worker, question) for question in expected} == expected


@pytest.mark.parametrize("sandbox", ["docker"], indirect=True)
def test_a_container_is_limited_in_memory_and_processes(worker, engine):
    (container,) = engine.containers()
    host = engine.inspect_container(container)["HostConfig"]
    assert [host[key] for key in ("Memory", "PidsLimit", "ReadonlyRootfs")] == [
        3 * 2**30,
        256,
        True,
    ]
    assert ask(worker, "[os.fork() or os._exit(0) for _ in range(300)]") == "EAGAIN"


@pytest.fixture
def repair(study, runtimes):
    design = 'stage = "pilot"\ntitle = "Gates"\n[conditions]\ngate = ["T"]\n'
    study.write("design.toml", design + '[protocol]\nkind = "repair"\ntasks = ["size.toml"]\n')
    study.write("size.toml", TASK)
    shutil.copy(MIGRATION / "runtimes.lock", study.folder)
    return study


@pytest.fixture
def become_stranger(home, tmp_path, monkeypatch):
    """From the call on, this machine has the runtimes, and none of the study's keys."""
    (other := tmp_path / "stranger").mkdir()
    (other / "runtimes").symlink_to(home / "runtimes")
    return lambda: monkeypatch.setenv("LEDGER_HOME", str(other))


def test_a_design_runs_in_its_pinned_image_and_replays_elsewhere(repair, engine, become_stranger):
    program("bwrap")
    engine.tag(IMAGE, "moving")
    repair.edit("design.toml", "tasks =", 'image = "moving"\ntasks =')
    assert "ledger lock" in repair.ledger("freeze", "design.toml", status=2).err
    repair.ledger("lock", "design.toml")
    lock = Lock.parse("lock", (repair / "runtimes.lock").read_bytes())
    assert lock.images == {"moving": engine.inspect_image(IMAGE)["Id"]}
    engine.remove_image("moving")
    repair.ledger("lock", "design.toml")  # a pin stays
    repair.ledger("freeze", "design.toml")
    assert "pins the image" in repair.ledger("run", "pilot", "--image", IMAGE, status=2).err
    repair.ledger("run", "pilot")
    assert {event.data["sandbox"] for event in repair.events("ledger.execution")} == {"docker"}
    assert engine.containers(all=True) == []
    repair.ledger("reveal", "pilot")
    become_stranger()
    assert "--trust" in repair.ledger("replay", "pilot", "--sandbox", "process", status=2).err
    replayed = repair.ledger("replay", "pilot", "--sandbox", "bubblewrap", "--json").json
    assert replayed["executions"] == len(repair.events("ledger.execution"))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "process"),
        ({"untrusted": True}, "bubblewrap"),
        ({"untrusted": True, "trust": True}, "process"),
        ({"untrusted": True, "trust": True, "sandbox": "bubblewrap"}, "bubblewrap"),
    ],
)
def test_untrusted_code_is_isolated_unless_that_is_waived(options, expected):
    program("bwrap")
    assert RunOptions(**options).choose_sandbox().name == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"untrusted": True}, "not installed.*--trust"),
        ({"untrusted": True, "sandbox": "process"}, "isolates nothing.*--trust"),
        ({"sandbox": "docker"}, "needs an image"),
        ({"image": IMAGE}, "cannot be reached.*DOCKER_HOST"),
        ({"image": IMAGE, "sandbox": "process"}, "is for Docker"),
        ({"sandbox": "chroot"}, "expected process, bubblewrap or docker"),
    ],
)
def test_a_sandbox_that_cannot_be_had_is_refused(options, message, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent")
    with pytest.raises(LedgerError, match=message):
        RunOptions(**options).choose_sandbox()


def test_a_missing_image_is_named_and_not_pulled(engine):
    with pytest.raises(LedgerError, match="docker pull absent:1"):
        choose("docker", "absent:1")


def test_someone_elses_function_replays_without_our_files_or_environment(
    study, become_stranger, monkeypatch
):
    program("bwrap")
    monkeypatch.setenv("OURS", "1")
    source = f"""
        import os, numpy
        def run(item, condition, trial):
            found = dict(file=os.path.exists({str(study / "plan.md")!r}), env="OURS" in os.environ)
            stale = os.path.exists("made")
            open("made", "w").close()
            return dict(score=numpy.random.random(), stale=stale, **found)
    """
    study.write("trial.py", source)
    study.write("items.csv", "id,topic\na,x\nb,y\n")
    study.ledger("freeze", "design.toml")
    study.ledger("run", "pilot", "--workers=1")
    become_stranger()
    found = study.ledger("replay", "pilot", "--workers=1", "--json", status=1).json["divergences"]
    changes = sorted((d["what"], d["replayed"]) for d in found)
    assert changes == [("metric env", "False")] * 4 + [("metric file", "False")] * 4
    study.ledger("replay", "pilot", "--workers=1", "--trust")
